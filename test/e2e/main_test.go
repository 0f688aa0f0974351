//go:build e2e

// Package e2e tests the installed function on a real cluster. `make e2e` runs it.
package e2e

import (
	"fmt"
	"os"
	"testing"

	"teardown/test/harness"
)

func TestMain(m *testing.M) {
	code := m.Run()
	fmt.Print(harness.Skipped())
	os.Exit(code)
}
