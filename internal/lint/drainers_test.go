package lint_test

import (
	"fmt"
	"regexp"
	"testing"

	"teardown/config"
	"teardown/internal/lint"
	"teardown/internal/ownership"
)

func TestAnEvictionThatMayOutlastADrainer(t *testing.T) {
	const call, poll = "when: eviction, port: 80, path: /a", "when: eviction, port: 80, path: /a, until: {path: /b}"
	for _, tt := range []struct{ timeout, steps, want string }{
		{"30m", "{" + call + "}, {" + call + "}", ""},
		{"30m", "{" + poll + ", deadline: 119s}", ""},
		{"90s", "{" + poll + "}, {" + poll + "}", ""},
		{"30m", "{port: 80, path: /a, until: {path: /b}, onFailure: hold}", ""},
		{"30m", "{" + poll + ", deadline: 1m}, {" + poll + ", deadline: 1m}", `may take 2m\. .*autoscaler \(2m\), the AWS node termination handler \(2m\)\. `},
		{"30m", "{" + call + ", timeout: 90s, unless: {path: /b}}", `may take 3m\. `},
		{"20m", "{" + poll + "}", `may take 20m\. .*EKS \(15m\)\. `},
		{"1m", "{" + call + ", onFailure: hold}", `may take 24h\. .*AKS \(30m\)\. `},
	} {
		document, err := config.Parse(config.Source{Name: config.PolicyName, Data: map[string]string{
			"rules": fmt.Sprintf("- {name: db, selector: app=db, timeout: %s, stages: [{name: all, drain: [%s]}]}", tt.timeout, tt.steps),
		}}, config.DefaultLimits())
		if err != nil {
			t.Fatal(err)
		}
		pod := &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: "db-0"}, Labels: map[string]string{"app": "db"}}
		problems := lint.Check(lint.Inventory{Policy: config.Resolve(nil, []*config.Document{document}, config.DefaultLimits()), Items: []lint.Item{{Object: pod}}})
		if tt.want == "" && len(problems) > 0 || tt.want != "" && (len(problems) != 1 || problems[0].Fails || !regexp.MustCompile(tt.want).MatchString(problems[0].Message)) {
			t.Errorf("%s within %s: %v, want %q", tt.steps, tt.timeout, problems, tt.want)
		}
	}
}
