package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
)

func TestDefaults(t *testing.T) {
	want := config.Policy{
		ServiceGrace: config.GraceOf(0), StatefulSetOrder: config.ReverseOrdinal, StatefulSetBatch: 1,
		Timeout: 30 * time.Minute, OnTimeout: config.TimeoutRelease, OnRecreate: config.RecreateFinish,
		Origins: map[config.Key]config.Origin{}, Limits: config.DefaultLimits(),
	}
	if diff := cmp.Diff(want, config.Resolve(nil, nil, config.DefaultLimits())); diff != "" {
		t.Errorf("defaults (-want +got):\n%s", diff)
	}
}

func TestKeysOverrideAndRulesAddUp(t *testing.T) {
	const rule = "- {name: r, selector: app}"
	policy := config.Resolve([]*config.Document{
		parse(t, "system", "extra", data{"rules": rule}),
		parse(t, "system", config.PolicyName, data{"timeout": "1m", "on-timeout": "kill", "recipes": "celeborn", "rules": rule}),
	}, []*config.Document{
		parse(t, "shop", "b", data{"rules": rule}),
		parse(t, "shop", config.PolicyName, data{"timeout": "2m", "recipes": "flink cluster-api flink", "foreground": "sts", "rules": rule}),
		parse(t, "shop", "a", data{"rules": rule}),
	}, config.DefaultLimits())

	var rules []string
	for _, rule := range policy.Rules {
		rules = append(rules, rule.Origin.Source+" "+rule.Timeout.Duration.String())
	}
	want := []string{
		"shop/config-teardown 2m0s", "shop/a 2m0s", "shop/b 2m0s",
		"system/config-teardown 2m0s", "system/extra 2m0s", "recipe flink 5m0s",
	}
	if diff := cmp.Diff(want, rules); diff != "" {
		t.Errorf("rules and their timeouts (-want +got):\n%s", diff)
	}
	if policy.OnTimeout != config.TimeoutKill || policy.Origins[config.KeyOnTimeout].Source != "system/config-teardown" {
		t.Errorf("on-timeout = %s from %v; want the cluster's", policy.OnTimeout, policy.Origins[config.KeyOnTimeout])
	}
	kinds := []schema.GroupKind{{Kind: "sts"}, {Kind: "MachineDeployment", Group: "cluster.x-k8s.io"}, {Kind: "MachineSet", Group: "cluster.x-k8s.io"}}
	if diff := cmp.Diff(kinds, policy.Foreground); diff != "" {
		t.Errorf("foreground (-want +got):\n%s", diff)
	}
}

func TestParallelIgnoresTheBatch(t *testing.T) {
	if got := policyOf(t, data{"statefulset-order": "parallel", "statefulset-batch": "1"}).StatefulSetBatch; got != 0 {
		t.Errorf("batch = %d; want 0, for all", got)
	}
}

func TestCautiousShortensNoGrace(t *testing.T) {
	policy := policyOf(t, data{"on-timeout": "kill"})
	cautious := policy.Cautious()
	if !cautious.NeverShorten || cautious.ServiceGrace != (config.Grace{}) || cautious.OnTimeout != config.TimeoutRelease {
		t.Errorf("Cautious = %+v", cautious)
	}
	if _, kept := policy.Origins[config.KeyOnTimeout]; !kept {
		t.Error("Cautious changed its receiver")
	}
}

func TestLowCeilingsBindDefaultsAndRecipes(t *testing.T) {
	limits := config.DefaultLimits()
	limits.MaxTimeout, limits.MaxSettle = 10*time.Minute, time.Second
	document, err := config.Parse(config.Source{Name: config.PolicyName, Data: data{"recipes": "teraslice"}}, limits)
	if err != nil {
		t.Fatal(err)
	}
	rule := config.Resolve(nil, []*config.Document{document}, limits).Rules[0]
	if rule.Timeout.Duration != limits.MaxTimeout || rule.Settle.Duration != limits.MaxSettle {
		t.Errorf("timeout %s and settle %s; want the ceilings", rule.Timeout.Duration, rule.Settle.Duration)
	}
	_, err = config.Parse(config.Source{Name: config.PolicyName, Data: data{"recipes": "celeborn"}}, limits)
	if err == nil || !strings.HasPrefix(err.Error(), "recipes: recipe celeborn") || !strings.Contains(err.Error(), "MAX_TIMEOUT") {
		t.Errorf("Parse = %v; want it to name the recipe and the ceiling", err)
	}
}

func TestEveryRecipeFitsTheDefaultCeilings(t *testing.T) {
	if diff := cmp.Diff([]string{"celeborn", "celeborn-full", "cluster-api", "flink", "teraslice"}, config.Recipes()); diff != "" {
		t.Errorf("recipes (-want +got):\n%s", diff)
	}
	for _, name := range config.Recipes() {
		if policy := policyOf(t, data{"recipes": name}); len(policy.Rules)+len(policy.Foreground) == 0 {
			t.Errorf("recipe %s does nothing", name)
		}
	}
}
