//go:build e2e && monitoring

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"teardown/test/harness"
)

// A scrape stands for phaseMinutes. Its counters rise through the first rampMinutes, which is
// longer than any alert's `for`, and then rest for longer than any alert's range.
const rampMinutes, phaseMinutes = 20, 50

// prometheus stretches real scrapes into a history, on which promtool runs the chart's queries.
type prometheus struct {
	t      *testing.T
	dir    string
	alerts []string
	// queries are the dashboard's, by panel.
	queries map[string][]string

	// history has each series' value for each minute.
	history map[string][]string
	last    map[string]float64
	minutes int
	checks  []queryCheck
	fired   []string
}

// queryCheck is an entry of promtool's promql_expr_test.
type queryCheck struct {
	Expr    string   `json:"expr"`
	At      string   `json:"eval_time"`
	Samples []sample `json:"exp_samples"`
}

type sample struct {
	Labels string  `json:"labels"`
	Value  float64 `json:"value"`
}

func newPrometheus(t *testing.T, helmFlags ...string) *prometheus {
	t.Helper()
	p := &prometheus{t: t, dir: t.TempDir(), queries: map[string][]string{}, history: map[string][]string{}}
	objects := harness.Objects(t, installer{t: t}.run(nil, "helm", append([]string{"template", filepath.Join(harness.Root(), "deploy", "chart"),
		"--set", "monitoring.alerts=true,monitoring.dashboard=true", "--show-only", "templates/monitoring.yaml"}, helmFlags...)...))
	named := func(kind string) map[string]any {
		return objects[slices.IndexFunc(objects, func(o *harness.Object) bool { return o.GetKind() == kind })].Object
	}

	rules, err := yaml.Marshal(named("PrometheusRule")["spec"])
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(filepath.Join(p.dir, "rules.yaml"), rules, 0o600))
	var spec struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	harness.Check(t, yaml.Unmarshal(rules, &spec))
	for _, rule := range spec.Groups[0].Rules {
		p.alerts = append(p.alerts, rule.Alert)
	}

	text, _, err := unstructured.NestedString(named("ConfigMap"), "data", "teardown.json")
	harness.Check(t, err)
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	harness.Check(t, json.Unmarshal([]byte(text), &dashboard))
	variables := strings.NewReplacer("$namespace", ".*", "$__range", "6h", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			p.queries[panel.Title] = append(p.queries[panel.Title], variables.Replace(target.Expr))
		}
	}
	return p
}

// record adds the function's page, as if scraped at that time, and the API server's. Just these alerts must fire.
func (p *prometheus) record(page string, at time.Time, alerts ...string) {
	p.t.Helper()
	values := map[string]float64{"up": 1}
	for line := range strings.Lines(page + harness.Kubectl(p.t, "get", "--raw", "/metrics")) {
		if !strings.HasPrefix(line, "teardown_") && !strings.HasPrefix(line, "apiserver_admission_webhook_fail_open_count") {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		harness.Check(p.t, err)
		// promtool's clock starts at zero.
		if strings.HasSuffix(line[:space], "_timestamp_seconds") {
			value -= float64(at.Unix())
		}
		values[line[:space]] = value
	}
	for series, value := range values {
		before, existed := p.last[series]
		name, _, _ := strings.Cut(series, "{")
		isCounter := slices.Contains([]string{"total", "count", "sum", "bucket"}, name[strings.LastIndexByte(name, '_')+1:])
		if !existed || !isCounter {
			before = value
		}
		for len(p.history[series]) < p.minutes {
			p.history[series] = append(p.history[series], "_")
		}
		for minute := range phaseMinutes {
			now := before + (value-before)*min(float64(minute)/rampMinutes, 1)
			p.history[series] = append(p.history[series], strconv.FormatFloat(now, 'f', -1, 64))
		}
	}
	for series := range p.last {
		if _, exists := values[series]; !exists {
			p.history[series] = append(p.history[series], "stale")
		}
	}
	p.last, p.minutes, p.fired = values, p.minutes+phaseMinutes, append(p.fired, alerts...)

	var firing []sample
	for _, alert := range alerts {
		firing = append(firing, sample{fmt.Sprintf("{alertname=%q}", alert), 1})
	}
	p.expect(fmt.Sprintf(`max by (alertname) (max_over_time(ALERTS{alertstate="firing"}[%dm]))`, phaseMinutes-1), firing...)
}

func (p *prometheus) expect(query string, samples ...sample) {
	p.checks = append(p.checks, queryCheck{Expr: query, At: fmt.Sprint(p.minutes-1, "m"), Samples: samples})
}

// mustShow requires the sum of what a panel shows now.
func (p *prometheus) mustShow(panel string, sum float64) {
	p.expect("sum("+p.queries[panel][0]+")", sample{"{}", sum})
}

// check runs promtool, and also requires that every alert has fired and every query has had a number to show.
func (p *prometheus) check() {
	p.t.Helper()
	for _, alert := range p.alerts {
		if !slices.Contains(p.fired, alert) {
			p.t.Errorf("nothing here makes %s fire", alert)
		}
	}
	for _, query := range slices.Concat(slices.Collect(maps.Values(p.queries))...) {
		p.expect(fmt.Sprintf("group(count_over_time(((%s) >= 0)[%dm:5m]))", query, p.minutes), sample{"{}", 1})
	}
	type input struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	type test struct {
		Interval string       `json:"interval"`
		Inputs   []input      `json:"input_series"`
		Checks   []queryCheck `json:"promql_expr_test"`
	}
	all := test{Interval: "1m", Checks: p.checks}
	for series, values := range p.history {
		all.Inputs = append(all.Inputs, input{series, strings.Join(values, " ")})
	}
	text, err := yaml.Marshal(struct {
		Rules []string `json:"rule_files"`
		Tests []test   `json:"tests"`
	}{[]string{"rules.yaml"}, []test{all}})
	harness.Check(p.t, err)
	harness.Check(p.t, os.WriteFile(filepath.Join(p.dir, "test.yaml"), text, 0o600))
	installer{t: p.t}.run(nil, "promtool", "check", "rules", filepath.Join(p.dir, "rules.yaml"))
	installer{t: p.t}.run(nil, "promtool", "test", "rules", filepath.Join(p.dir, "test.yaml"))
}
