package compat

import "testing"

func TestGoAPI(t *testing.T) {
	t.Parallel()
	if err := goBuild("./testdata/api"); err != nil {
		t.Errorf("code that was written for the release no longer compiles: %v", err)
	}
}
