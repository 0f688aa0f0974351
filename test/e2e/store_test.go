//go:build e2e

package e2e

import (
	"testing"

	"teardown/config"
	"teardown/test/harness"
	"teardown/test/storetest"
)

func TestStoreLosesNoWritersProgress(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Off, nil)
	storetest.TwoWriters(t, ns.Client.CoreV1().ConfigMaps(ns.Name))
}
