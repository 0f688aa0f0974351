package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"teardown/config"
)

func TestARulesDrainGoesToEachStageThatHasNone(t *testing.T) {
	for stages, want := range map[string]string{
		"": "all=/shared",
		", stages: [{name: a, selector: a}, {name: b, drain: {port: 1, path: /own}}]": "a=/shared b=/own",
		", stages: [{name: a, selector: a}, {name: b, probe: {port: 1, path: /}}]":    "a=/shared b=/shared (rest)=/shared",
	} {
		var got []string
		for _, stage := range policyOf(t, data{"rules": "- {name: r, selector: r" + stages + ", drain: {port: 1, path: /shared}}"}).Rules[0].Stages {
			got = append(got, fmt.Sprintf("%s=%s", stage.Name, stage.Steps[0].Path))
		}
		if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", stages, diff)
		}
	}
	mustRefuse(t, "r", data{"rules": "- {name: r, selector: r, drain: {exec: [a]}, stages: [{name: a, drain: {exec: [b]}}]}"}, "drain: ", "never run")
	large := "{port: 1, path: /, body: " + strings.Repeat("x", 16000) + "}"
	var stages strings.Builder
	for i := range 20 {
		fmt.Fprintf(&stages, "{name: s%d, selector: s%[1]d}, ", i)
	}
	mustRefuse(t, "r", data{"rules": "- {name: r, selector: r, drain: " + large + ", stages: [" + stages.String() + "]}"}, "a copy for each stage")
}

func TestWhomAWaitAsks(t *testing.T) {
	type asks struct{ Peer, AllPeers, NeedsPeer bool }
	for fields, want := range map[string]asks{
		"port: 1, until: {path: /}":                                          {},
		"port: 1, peer: true, until: {path: /}":                              {Peer: true, NeedsPeer: true},
		"port: 1, peer: ALL, until: {path: /}":                               {Peer: true, AllPeers: true, NeedsPeer: true},
		"peer: all, until: {exec: [a, $(PEER_IP)]}":                          {AllPeers: true, NeedsPeer: true},
		"port: 1, until: {path: /, jsonPath: .$(PEER_NAME), equals: a}":      {NeedsPeer: true},
		"port: 1, scheme: https, serverName: $(PEER_NAME), until: {path: /}": {NeedsPeer: true},
	} {
		step := stageOf(t, "drain: {"+fields+"}").Steps[0]
		if got := (asks{step.Peer, step.AllPeers, step.NeedsPeer()}); got != want || !step.WaitsOnly() {
			t.Errorf("%s: %+v, want %+v", fields, got, want)
		}
	}
}

func TestAQuestionThatCannotMeanWhatItSays(t *testing.T) {
	for fields, want := range map[string]string{
		"port: 1": `or an "until"`,
		"port: 1, path: /, peer: all, until: {path: /}":                "only waits",
		"peer: all, until: {exec: [a]}":                                "$(PEER_NAME)",
		"port: 1, peer: every, until: {path: /}":                       "true, false, all",
		"port: 1, method: GET, until: {path: /}":                       "method: it is for a call",
		"port: 1, once: true, until: {path: /}":                        "once: it is for a call",
		"port: 1, until: {path: /, metric: up}":                        "atMost: 0",
		"port: 1, until: {path: /, metric: up, equals: ready}":         "atMost: 0",
		"port: 1, until: {path: /, metric: up, matches: '1'}":          "atMost: 0",
		"port: 1, until: {path: /, metric: up 1, atMost: 0}":           "metric's name",
		`port: 1, until: {path: /, metric: 'up{a=~"b"}', atMost: 0}`:   "with = alone",
		"port: 1, until: {path: /, metric: sum(up), atMost: 0}":        "metric's name",
		"port: 1, until: {path: /, metric: '', atMost: 0}":             "metric's name",
		"port: 1, until: {path: /, metric: up_$(POD_IP), atMost: 0}":   "only a label's value",
		"port: 1, until: {path: /, metric: a, jsonPath: b, atMost: 0}": "remove one",
		"port: 1, until: {path: /, atMost: NaN}":                       "not a number",
		"port: 1, until: {path: /, atMost: '1,5'}":                     "not a number",
		"port: 1, until: {path: /, atMost: 0, equals: 0}":              "remove one",
		"port: 1, until: {path: /, jsonPath: .$(POD_NAM), equals: a}":  `did you mean "POD_NAME"`,
		"port: 1, path: /, capture: {A: .$(A)}":                        "unknown variable",
		"port: 1, path: /, scheme: https, serverName: $(POD).db":       "unknown variable",
	} {
		if _, err := config.ParseSteps("{"+fields+"}", config.DefaultLimits()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %q", fields, err, want)
		}
	}
}
