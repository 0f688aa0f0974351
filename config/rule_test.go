package config_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
)

const everyField = `- name: etl
  selector: app.kubernetes.io/part-of=etl
  groupBy: job-id
  timeout: 5m
  settle: 0
  keep: {services: role=boss}
  stages:
    - name: workers
      selector: role=worker
      order: reverse-ordinal
      batch: 2
      grace: 20
      drain:
        scheme: HTTPS
        port: http
        serverName: etl.shop.svc
        method: put
        path: /drain/$(POD_ORDINAL)
        headers: {x-reason: teardown}
        body: {pod: $(POD_NAME), force: false, on: [2026-01-02, 3]}
        credentials: etl
        timeout: 3s
        until: {path: /status, jsonPath: .state, equals: idle}
        onFailure: hold
    - name: coordinator
`

func selector(t *testing.T, text string) config.Selector {
	t.Helper()
	parsed, err := config.ParseSelector(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestRuleWithEveryField(t *testing.T) {
	line := func(n int) config.Origin {
		return config.Origin{Source: "shop/config-teardown", Key: config.KeyRules, Line: n}
	}
	want := []config.Rule{{
		Name: "etl", Selector: selector(t, "app.kubernetes.io/part-of=etl"), GroupBy: "job-id",
		Timeout: metav1.Duration{Duration: 5 * time.Minute}, KeepServices: selector(t, "role=boss"), Origin: line(1),
		Stages: []config.Stage{{
			Name: "workers", Selector: selector(t, "role=worker"), Order: config.ReverseOrdinal, Batch: 2,
			Grace: config.GraceOf(20 * time.Second), Origin: line(8),
			Steps: []config.Hook{{
				Scheme: config.HTTPS, Port: intstr.FromString("http"), ServerName: "etl.shop.svc", Method: "PUT",
				Path: "/drain/$(POD_ORDINAL)", Headers: data{"X-Reason": "teardown"},
				Body: `{"force":false,"on":["2026-01-02",3],"pod":"$(POD_NAME)"}`, Credentials: "etl",
				Timeout:   metav1.Duration{Duration: 3 * time.Second},
				Until:     &config.Until{Path: "/status", JSONPath: "{.state}", Equals: new(config.Template("idle"))},
				OnFailure: config.FailureHold,
			}},
		}, {Name: "coordinator", Order: config.Parallel, Origin: line(25)}},
	}}
	for name, text := range map[string]string{
		"clean":            everyField,
		"saved on Windows": "\ufeff" + strings.ReplaceAll(everyField, "\n", " \r\n"),
		"indented":         "    " + strings.ReplaceAll(everyField, "\n", "\n    "),
		"other spellings":  strings.NewReplacer("groupBy", "group-by", "onFailure", "on_failure", "stages", "Stages").Replace(everyField),
	} {
		if diff := cmp.Diff(want, policyOf(t, data{"rules": text}).Rules); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestRuleDefaultsAnchorsAndDocuments(t *testing.T) {
	rules := policyOf(t, data{"rules": `
- name: a
  selector: app=a
  stages:
    - &slow {name: first, selector: first, order: ordinal, grace: 1m}
    - {<<: *slow, name: second, selector: second, batch: 3}
---
- {name: b, selector: app=b}
---
`}).Rules
	var got []string
	for _, rule := range rules {
		for _, s := range rule.Stages {
			got = append(got, fmt.Sprintln(rule.Name, rule.Settle.Duration, s.Name, s.Order, s.Batch, s.Grace))
		}
	}
	want := []string{"a 5s first ordinal 1 1m\n", "a 5s second ordinal 3 1m\n", "b 5s all parallel 0 pod\n"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("stages (-want +got):\n%s", diff)
	}
}

func TestRuleErrorGivesLineFieldAndFix(t *testing.T) {
	const drain = "stages[0].drain"
	tests := []struct{ from, to, place, fix string }{
		{"- name: etl\n ", "-", "line 1, name", "add one"},
		{"groupBy: job-id", "revision: -1", "line 3, revision", "a whole number from 0"},
		{"groupBy: job-id", "revision: v2", "line 3, revision", "a whole number from 0"},
		{"groupBy: job-id", "revision: 1.1", "line 3, revision", "a whole number from 0"},
		{"groupBy: job-id", "revision: 2147483648", "line 3, revision", "to 2147483647"},
		{"name: etl", "name: my etl", "line 1, name", "letters, digits"},
		{"  selector: app.kubernetes.io/part-of=etl\n", "", "line 1, selector", "add the pods' labels"},
		{"app.kubernetes.io/part-of=etl", `""`, "line 2, selector", "empty"},
		{"app.kubernetes.io/part-of=etl", "", "line 2, selector", "no value"},
		{"app.kubernetes.io/part-of=etl", "{app: etl}", "line 2, selector", "app=db,role=primary"},
		{"app.kubernetes.io/part-of=etl", "!backup", "line 2, selector", "in quotes"},
		{"app.kubernetes.io/part-of=etl", "app=a role=b", "line 2, selector", "kubectl -l"},
		{"app.kubernetes.io/part-of=etl", "app: etl", "line 2", "quote any value"},
		{"groupBy: job-id", "groupBy: job=1", "line 3, groupBy", "without a value"},
		{"groupBy", "gruopBy", "line 3", `did you mean "groupBy"?`},
		{"settle: 0", "timeout: 1m", "line 5, timeout", "also on line 4"},
		{"settle: 0", "settle: 6m", "line 5, settle", "MAX_SETTLE"},
		{"role=boss", "role=boss,app=etl", "line 6, keep", "quote any value that holds a comma"},
		{"{services: role=boss}", "role=boss", "line 6, keep", "not a mapping"},
		{"    - name: workers", "\t- name: workers", "line 8", "not tabs"},
		{"      selector: role=worker\n", "", "line 24, stages[1].selector", `stage "workers" already takes`},
		{"name: coordinator", "name: workers", "line 25, stages[1].name", "rename one"},
		{"name: coordinator", "grace: 1s", "line 25, stages[1].name", "add one"},
		{"grace: 20", "grace: soon", "line 12, stages[0].grace", "like 30s"},
		{"HTTPS", "http", "line 14, " + drain + ".serverName", "scheme: https"},
		{"port: http", "port: 70000", "line 15, " + drain + ".port", "1 to 65535"},
		{"        port: http\n", "", "line 14, " + drain + ".port", "missing"},
		{"method: put", "method: CONNECT", "line 17, " + drain + ".method", "use one of GET"},
		{"/drain/", "http://example.test/", "line 18, " + drain + ".path", "the host is always the pod"},
		{"/drain/", "//example.test/", "line 18, " + drain + ".path", "one slash"},
		{"/drain/", "/a/%2e%2e/", "line 18, " + drain + ".path", `".."`},
		{"/drain/", "/a b/", "line 18, " + drain + ".path", "%20"},
		{"$(POD_ORDINAL)", "{{pod}}", "line 18, " + drain + ".path", "$(POD_NAME)"},
		{"$(POD_NAME)", "$(POD_NAM)", "line 20, " + drain + ".body", `did you mean "POD_NAME"?`},
		{"force: false", "pod: again", "line 20, " + drain + ".body", "given twice"},
		{"force: false", "force: .inf", "line 20, " + drain + ".body", "in quotes"},
		{"x-reason", "authorization", "line 19, " + drain + ".headers.Authorization", "teardown-hooks"},
		{"teardown}", `"a\r\nB: c"}`, "line 19, " + drain + ".headers.X-Reason", "one line"},
		{"timeout: 3s", "timeout: 1h", "line 22, " + drain + ".timeout", "MAX_HOOK_TIMEOUT"},
		{".state", "{.state}", "line 23, " + drain + ".until.jsonPath", "quote text that starts with {"},
		{".state", `"{..a..b}"`, "line 23, " + drain + ".until.jsonPath", "fields, indexes and filters"},
		{".state", `"{.a[0,0][0,0]}"`, "line 23, " + drain + ".until.jsonPath", "fields, indexes and filters"},
		{", equals: idle", "", "line 23, " + drain + ".until.equals", "missing"},
		{"    - name: coordinator\n", "- {name: etl, selector: a}", "line 25, name", "rename one"},
		{everyField, "name: etl", "line 1", `start each rule with "- name`},
	}
	for _, tt := range tests {
		t.Run(tt.place, func(t *testing.T) {
			text := strings.Replace(everyField, tt.from, tt.to, 1)
			mustRefuse(t, "etl-rules", data{"rules": text}, "rules, "+tt.place+": ", tt.fix)
		})
	}
}

func TestRulesPastALimitAreRefused(t *testing.T) {
	numbered := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i, i+1)
		}
		return text.String()
	}
	for want, text := range map[string]string{
		"bytes and the most":   strings.Repeat("# padding\n", 30000),
		"aliases expanded":     "- &a0 [x]\n" + numbered(12, "- &a%[2]d [*a%[1]d,*a%[1]d,*a%[1]d,*a%[1]d,*a%[1]d,*a%[1]d,*a%[1]d]\n"),
		"or 262144 bytes":      "- &big " + strings.Repeat("x", 100000) + strings.Repeat("\n- *big", 100),
		"nests more than":      strings.Repeat("[", 100) + strings.Repeat("]", 100),
		"levels deep":          "&self [*self]",
		"MAX_RULES":            numbered(101, "- {name: r%d, selector: a=%d}\n"),
		"MAX_STAGES":           "- name: r\n  selector: a\n  stages:\n" + numbered(21, "  - {name: s%d, selector: a=%d}\n"),
		"shorten it to 16384":  strings.Replace(everyField, "false", strings.Repeat("x", 20000), 1),
		"shorten it to 4096":   "- {name: r, selector: " + strings.Repeat("x", 5000) + "}",
		"headers; the most is": strings.Replace(everyField, "x-reason", numbered(20, "h%d: %d, ")+"last", 1),
	} {
		t.Run(want, func(t *testing.T) { mustRefuse(t, "etl-rules", data{"rules": text}, want) })
	}
}

// FuzzParse checks that whatever is refused gets a short error that is safe to
// print, and that whatever is accepted survives being stored in a record.
func FuzzParse(f *testing.F) {
	f.Add("rules", everyField)
	f.Add("rules", everyStep)
	f.Add("rules", "- {name: a, selector: a, stages: [{name: s, drain: [{exec: [a, '', '$$(b)'], capture: {b: '{[1]}'}, when: 'delete rollout'}, {exec: [a, $(B)]}]}]}")
	f.Add("rules", `- {name: a, selector: a, stages: [{name: s, probe: {port: 1, path: /, headers: {}, jsonPath: a, matches: '(?i)\pL{3}$(POD_IP)'}}]}`)
	f.Add("rules", "- &a {name: a, selector: 'x in (b,a), !y'}\n- {<<: *a, name: b}")
	f.Add("rules", "- {name: a, selector: 'x in (,a),y>1,z=', stages: [{name: s, drain: {port: 1, path: /, body: !!binary /w==}}]}")
	f.Add("recipes", "flink, celeborn")
	f.Add("foreground", "Deployment.apps")
	f.Add("timeout", "1 hour 5m")
	f.Add("statefulset-grace-period", "1.5")
	f.Fuzz(func(t *testing.T, key, value string) {
		limits := config.DefaultLimits()
		document, err := config.Parse(config.Source{Name: config.PolicyName, Data: data{key: value}}, limits)
		if err != nil {
			text := err.Error()
			if !errors.As(err, new(*config.Error)) || len(text) > 2000 || strings.ContainsAny(text, "\x1b\r\n") {
				t.Fatalf("unfit error %q", text)
			}
			return
		}
		policy := config.Resolve(nil, []*config.Document{document}, limits)
		if policy.Timeout <= 0 || policy.Timeout > limits.MaxTimeout {
			t.Fatalf("timeout = %s", policy.Timeout)
		}
		for _, rule := range policy.Rules {
			if rule.Selector.IsZero() || len(rule.Stages) == 0 {
				t.Fatalf("rule %+v has no selector or no stage", rule)
			}
			stored, err := json.Marshal(rule)
			var loaded config.Rule
			if err := errors.Join(err, json.Unmarshal(stored, &loaded)); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(rule, loaded); diff != "" {
				t.Fatalf("stored rule (-before +after):\n%s", diff)
			}
		}
	})
}

func TestRuleRevision(t *testing.T) {
	rule := func(revision string) string { return "- name: db\n  selector: app=db\n  revision: " + revision }
	for text, want := range map[string]int{"0": 0, "3": 3, `" 12 "`: 12, "010": 10, "2147483647": 2147483647} {
		if got := policyOf(t, data{"rules": rule(text)}).Rules[0].Revision; got != want {
			t.Errorf("revision %s is read as %d, want %d", text, got, want)
		}
	}
}
