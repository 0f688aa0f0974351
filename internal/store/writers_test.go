package store_test

import (
	"testing"

	"teardown/config"
	"teardown/internal/kube/kubetest"
	"teardown/internal/store/storetest"
)

func TestTwoWriters(t *testing.T) {
	storetest.TwoWriters(t, kubetest.NewCore().ConfigMaps(config.DefaultSystemNamespace))
}
