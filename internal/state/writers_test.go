package state_test

import (
	"testing"

	"teardown/config"
	"teardown/test/apiserver"
	"teardown/test/storetest"
)

func TestTwoWriters(t *testing.T) {
	storetest.TwoWriters(t, apiserver.New(t, "").Core().ConfigMaps(config.DefaultSystemNamespace))
}
