package main

import (
	"strings"
	"testing"

	"teardown/internal/prestop"
)

func TestPrestopTellsNoCallFromAnAbsentFlag(t *testing.T) {
	for flag, want := range map[string]struct{ given, call bool }{
		"--retry-for=1s":                       {},
		"--on-delete=none":                     {given: true},
		"--on-delete=":                         {given: true},
		"--on-delete={port: 80, path: /flush}": {given: true, call: true},
	} {
		flags := newPrestopCommand().Flags()
		if err := flags.Parse([]string{flag}); err != nil {
			t.Fatal(err)
		}
		hooks, err := parseHookFlags(flags)
		if hook, given := hooks[prestop.Deleted]; err != nil || given != want.given || (hook != nil) != want.call {
			t.Errorf("%s: hooks = %v, error %v; want %+v", flag, hooks, err, want)
		}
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
