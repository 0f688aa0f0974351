//go:build e2e && (install || upgrade)

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// mustRunImage requires that each replica of the function runs the image.
func mustRunImage(t *testing.T, install installer, image string) {
	t.Helper()
	running := slices.Compact(strings.Fields(install.functionPods("{.items[*].spec.containers[*].image}")))
	if !slices.Equal(running, []string{image}) {
		t.Fatalf("the function runs %q, want %q", running, image)
	}
}
