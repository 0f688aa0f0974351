package main

import (
	"strings"
	"testing"

	"teardown/internal/prestop"
)

func TestPrestopMakesOnlyTheCallsThatAreGiven(t *testing.T) {
	flags := newPrestopCommand().Flags()
	if err := flags.Parse([]string{"--on-scale-to-zero={port: 80, path: /flush}", "--on-delete=none", "--on-unknown="}); err != nil {
		t.Fatal(err)
	}
	if hooks, err := parseHookFlags(flags); err != nil || len(hooks) != 1 || len(hooks[prestop.Paused]) != 1 {
		t.Errorf("hooks = %v, error %v; want one step, for a scale to zero", hooks, err)
	}
}

func TestPrestopNamesTheFlagWithABadHook(t *testing.T) {
	flags := newPrestopCommand().Flags()
	if err := flags.Parse([]string{"--on-unknown=nothing"}); err != nil {
		t.Fatal(err)
	}
	if _, err := parseHookFlags(flags); err == nil || !strings.HasPrefix(err.Error(), "--on-unknown: ") {
		t.Errorf("error = %v; want one about --on-unknown", err)
	}
}
