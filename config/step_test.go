package config_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
)

const everyStep = `- name: db
  selector: app=db
  stages:
    - name: followers
      drain:
        - when: scale-in, rollout
          exec: [dbctl, id, 007, $(POD_NAME)]
          container: db
          until: {exec: [dbctl, list], matches: ^$(ID) up$}
          capture: ID
        - when: [scale-in]
          peer: true
          port: 2379
          path: /remove/$(ID)
          accept: 404
          deadline: 2m
          unless: {path: /gone/$(ID)}
        - once: true
          port: 2379
          path: /backup
          capture: {FILE: .name}
    - name: leader
      probe: {port: http, scheme: https, credentials: db, path: /role, equals: leader}
    - name: arbiter
      probe: {exec: [dbctl, is-arbiter], container: db, timeout: 2s}
`

func seconds(n int) metav1.Duration { return metav1.Duration{Duration: time.Duration(n) * time.Second} }

func stageOf(t *testing.T, fields string) config.Stage {
	t.Helper()
	return policyOf(t, data{"rules": "- {name: a, selector: a, stages: [{name: s, " + fields + "}]}"}).Rules[0].Stages[0]
}

func TestStepsAndProbesWithEveryField(t *testing.T) {
	rule := policyOf(t, data{"rules": everyStep}).Rules[0]
	steps := []config.Hook{{
		When: []config.Reason{config.ReasonScaleIn, config.ReasonRollout},
		Exec: config.Command{"dbctl", "id", "007", "$(POD_NAME)"}, Container: "db", Capture: map[config.Variable]config.Template{"ID": ""},
		Until:   &config.Until{Exec: config.Command{"dbctl", "list"}, Matches: "^$(ID) up$"},
		Timeout: seconds(10), OnFailure: config.FailureContinue,
	}, {
		When: []config.Reason{config.ReasonScaleIn}, Peer: true,
		Scheme: config.HTTP, Port: intstr.FromInt32(2379), Method: "POST", Path: "/remove/$(ID)", Accept: []int{404},
		Unless:  &config.Until{Path: "/gone/$(ID)"},
		Timeout: seconds(10), Deadline: seconds(120), OnFailure: config.FailureContinue,
	}, {
		Once: true, Scheme: config.HTTP, Port: intstr.FromInt32(2379), Method: "POST", Path: "/backup",
		Capture: map[config.Variable]config.Template{"FILE": "{.name}"}, Timeout: seconds(10), OnFailure: config.FailureContinue,
	}}
	for reason, want := range map[config.Reason][]config.Hook{
		config.ReasonScaleIn: steps[:2], config.ReasonRollout: steps[:1], config.ReasonDelete: steps[2:], "": steps[2:], config.ReasonEviction: {},
	} {
		if diff := cmp.Diff(want, rule.Stages[0].StepsFor(reason)); diff != "" || rule.DrainsFor(reason) != (len(want) > 0) {
			t.Errorf("%q: DrainsFor = %t; steps (-want +got):\n%s", reason, rule.DrainsFor(reason), diff)
		}
	}
	probes := []*config.Probe{nil, {
		Until:  config.Until{Path: "/role", Equals: new(config.Template("leader"))},
		Scheme: config.HTTPS, Port: intstr.FromString("http"), Credentials: "db", Timeout: seconds(5),
	}, {
		Until: config.Until{Exec: config.Command{"dbctl", "is-arbiter"}}, Container: "db", Timeout: seconds(2),
	}}
	for i, want := range probes {
		if diff := cmp.Diff(want, rule.Stages[i].Probe); diff != "" {
			t.Errorf("probe %d (-want +got):\n%s", i, diff)
		}
	}
}

func TestAStoredDrainIsTheStagesOnlyStep(t *testing.T) {
	const stored = `{"name":"s","drain":{"scheme":"http","port":80,"method":"POST","path":"/a","timeout":"10s","until":{"path":"/b"},"onFailure":"continue"}}`
	var stage config.Stage
	err := json.Unmarshal([]byte(stored), &stage)
	if diff := cmp.Diff(stageOf(t, "drain: {port: 80, path: /a, until: {path: /b}}").Steps, stage.Steps); err != nil || diff != "" || stage.Name != "s" {
		t.Errorf("stage %q, error %v; steps (-want +got):\n%s", stage.Name, err, diff)
	}
}

func TestWhatAStepNeeds(t *testing.T) {
	for fields, want := range map[string]struct{ peer, exec bool }{
		"drain: {port: 1, path: /, body: $$(PEER_IP)}":             {},
		"drain: {port: 1, path: /, peer: true}":                    {peer: true},
		"drain: {port: 1, path: /, unless: {exec: [a]}}":           {exec: true},
		"drain: {exec: [a], until: {exec: [b, --to=$(PEER_IP)]}}":  {peer: true, exec: true},
		"drain: {port: 1, path: /}, probe: {exec: [a, $(POD_IP)]}": {exec: true},
	} {
		stage := stageOf(t, fields)
		if peer, exec := stage.Steps[0].NeedsPeer(), (config.Rule{Stages: []config.Stage{stage}}).UsesExec(); peer != want.peer || exec != want.exec {
			t.Errorf("%s: peer = %t, exec = %t; want %+v", fields, peer, exec, want)
		}
	}
}

func TestWhenAsPeopleTypeIt(t *testing.T) {
	want := []config.Reason{config.ReasonScaleIn, config.ReasonEviction}
	for _, when := range []string{`"scale-in,eviction"`, `[scale-in, eviction, scale-in]`, `"ScaleIn Eviction"`, `["scalein, eviction"]`} {
		if diff := cmp.Diff(want, stageOf(t, "drain: {exec: [a], when: "+when+"}").Steps[0].When); diff != "" {
			t.Errorf("%s (-want +got):\n%s", when, diff)
		}
	}
}

func TestStepErrorGivesLineFieldAndFix(t *testing.T) {
	const first, second, third, probe = "stages[0].drain[0]", "stages[0].drain[1]", "stages[0].drain[2]", "stages[1].probe"
	const command = "[dbctl, id, 007, $(POD_NAME)]"
	tests := []struct{ from, to, place, fix string }{
		{"scale-in,", "scale-down,", "line 6, " + first + ".when", `did you mean "scale-in"?`},
		{"scale-in,", "scale-inn,", "line 6, " + first + ".when", `did you mean "scale-in"?`},
		{"rollout", "update", "line 6, " + first + ".when", `did you mean "rollout"?`},
		{"rollout", "evict", "line 6, " + first + ".when", `did you mean "eviction"?`},
		{"rollout", "always", "line 6, " + first + ".when", "one of delete, scale-in, scale-to-zero, rollout, eviction"},
		{"[scale-in]", "[]", "line 11, " + second + ".when", "empty"},
		{command, "dbctl id", "line 7, " + first + ".exec", "no shell"},
		{command, "[dbctl id]", "line 7, " + first + ".exec[0]", "comma between"},
		{command, "[dbctl id, --all]", "line 7, " + first + ".exec[0]", "comma between"},
		{"007", "$POD_NAME", "line 7, " + first + ".exec[2]", "write $(POD_NAME)"},
		{"007", `"--at=${POD_IP}:80"`, "line 7, " + first + ".exec[2]", "write $(POD_IP)"},
		{"accept: 404", "onFailure: hold", "line 11, " + second + ".deadline", "not given up"},
		{"equals: leader", "equals: $(PEER_NAME)", "line 23, " + probe, "about itself"},
		{"capture: {FILE: .name}", "until: {path: /a, equals: $(ID)}", "line 21, " + third + ".until", "no earlier step captures for delete"},
		{command, "[]", "line 7, " + first + ".exec", "give a program"},
		{command, "[$(POD_NAME)]", "line 7, " + first + ".exec[0]", "from a variable"},
		{"007", `"\0"`, "line 7, " + first + ".exec[2]", "zero byte"},
		{"007", strings.Repeat("x", 5000), "line 7, " + first + ".exec", "shorten it to 4096"},
		{"007", "$(ID)", "line 7, " + first + ".exec[2]", `unknown variable "ID"`},
		{"container: db", "container: My DB", "line 8, " + first + ".container", "not a container's name"},
		{"container: db", "path: /a", "line 6, " + first + ".exec", "two steps"},
		{"container: db", "peer: true", "line 6, " + first + ".peer", "only in the pod"},
		{"container: db", "body: a", "line 6, " + first + ".body", "for an HTTP call"},
		{"container: db", "credentials: db", "line 6, " + first + ".credentials", "it is for HTTP"},
		{"exec: [dbctl, list]", "path: /a", "line 6, " + first + ".port", "missing"},
		{"exec: [dbctl, list]", "exec: [a], path: /a", "line 9, " + first + ".until.exec", "remove one"},
		{"up$", "up, equals: a", "line 9, " + first + ".until.matches", "remove one"},
		{"up$", "(up", "line 9, " + first + ".until.matches", "missing closing )"},
		{"^$(ID) up$", `"a{999}"`, "line 9, " + first + ".until.matches", "too costly"},
		{"capture: ID", "capture: pod_name", "line 10, " + first + ".capture", "$(POD_NAME) is taken"},
		{"capture: ID", "capture: .id", "line 10, " + first + ".capture", "{NAME: .json.path}"},
		{"FILE: .name", "id: .name", "line 21, " + third + ".capture", "$(ID) is taken"},
		{"FILE: .name", "A: a, B: b, C: c, D: d, E: e", "line 21, " + third + ".capture", "from 1 to 4"},
		{"[scale-in]", "[scale-in, eviction]", "line 11, " + second, "no earlier step captures for eviction"},
		{"/backup", "/backup/$(ID)", "line 18, " + third, "no earlier step captures for delete"},
		{"/backup", "/backup/$(FILE)", "line 20, " + third + ".path", "unknown variable"},
		{"/remove/$(ID)", "/remove/$(FILE)", "line 14, " + second + ".path", "unknown variable"},
		{"accept: 404", "accept: 200", "line 15, " + second + ".accept", "from 300 to 599"},
		{"accept: 404", "capture: X", "line 11, " + second + ".capture", "a step of its own"},
		{"accept: 404", "container: db", "line 11, " + second + ".container", "there is none"},
		{"deadline: 2m", "deadline: 25h", "line 16, " + second + ".deadline", "MAX_TIMEOUT"},
		{"once: true", "once: always", "line 18, " + third + ".once", "true, false"},
		{"port: http, ", "", "line 23, " + probe + ".port", "missing"},
		{"/role", "/$(PEER_IP)", "line 23, " + probe, "about itself"},
		{"/role", "/$(ID)", "line 23, " + probe + ".path", "unknown variable"},
		{"{port: http, scheme: https, credentials: db, path: /role, equals: leader}", "{exec: [dbctl, is-arbiter], container: db, timeout: 2s}",
			"line 24, stages[2].selector", `stage "leader" already takes`},
		{"        - once", strings.Repeat("        - exec: [a]\n", 8) + "        - once", "line 6, stages[0].drain", "MAX_STEPS"},
	}
	for _, tt := range tests {
		t.Run(tt.place, func(t *testing.T) {
			mustRefuse(t, "db-rules", data{"rules": strings.Replace(everyStep, tt.from, tt.to, 1)}, "rules, "+tt.place+": ", tt.fix)
		})
	}
}

func TestAdministratorCanTurnExecOff(t *testing.T) {
	limits := config.DefaultLimits()
	limits.AllowExecHooks = false
	for fields, refused := range map[string]bool{
		"drain: {exec: [a]}": true, "probe: {exec: [a]}": true, "drain: {port: 1, path: /, until: {exec: [a]}}": true,
		"drain: {port: 1, path: /, unless: {exec: [a]}}": true, "drain: [{port: 1, path: /}]": false,
	} {
		_, err := config.Parse(config.Source{Data: data{"rules": "- {name: a, selector: a, stages: [{name: s, " + fields + "}]}"}}, limits)
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "ALLOW_EXEC_HOOKS") {
			t.Errorf("%s: error = %v; want refused = %t", fields, err, refused)
		}
	}
}

func TestCelebornCallsOnScaleInAndRolloutOnlyIfAsked(t *testing.T) {
	for recipe, want := range map[string]string{
		"celeborn":      `delete {"type":"DECOMMISSION"};`,
		"celeborn-full": `delete {"type":"DECOMMISSION"};scale-in {"type":"DECOMMISSION"};scale-to-zero {"type":"DECOMMISSION"};rollout {"type":"GRACEFUL"};`,
	} {
		var got strings.Builder
		for _, reason := range config.Reasons() {
			for _, stage := range policyOf(t, data{"recipes": recipe}).Rules[0].Stages {
				for _, step := range stage.StepsFor(reason) {
					fmt.Fprintf(&got, "%s %s;", reason, step.Body)
				}
			}
		}
		if got.String() != want {
			t.Errorf("%s calls %s; want %s", recipe, &got, want)
		}
	}
	mustRefuse(t, config.PolicyName, data{"recipes": "celeborn, celeborn-full"}, "list only one")
}
