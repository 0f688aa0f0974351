package state_test

import (
	"testing"

	"teardown/config"
	"teardown/internal/kube/kubetest"
	"teardown/internal/state/storetest"
)

func TestTwoWriters(t *testing.T) {
	storetest.TwoWriters(t, kubetest.NewCore().ConfigMaps(config.DefaultSystemNamespace))
}
