package state_test

import (
	"testing"

	"teardown/config"
	"teardown/test/kubetest"
	"teardown/test/storetest"
)

func TestTwoWriters(t *testing.T) {
	storetest.TwoWriters(t, kubetest.NewCore().ConfigMaps(config.DefaultSystemNamespace))
}
