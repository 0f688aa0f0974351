package ownergraph

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The two rules, in their order. Each selects the label of its name.
const (
	Narrow = "narrow"
	Broad  = "broad"
)

const (
	// GroupLabel keeps the teardowns of the graphs in one namespace apart.
	GroupLabel = "graph"
	stageLabel = "stage"

	// Ample is a timeout that only a hook that never ends, or a hold, can use up.
	Ample = time.Hour
	// Settle is how long a stage waits for the workloads of earlier ones.
	Settle = 2 * time.Second
)

// Hook is a hook's onFailure, or empty for no hook.
type Hook string

// The hooks.
const (
	Continue Hook = "continue"
	Hold     Hook = "hold"
)

// Order is the order within a stage.
type Order string

// The orders.
const (
	Parallel       Order = "parallel"
	Ordinal        Order = "ordinal"
	ReverseOrdinal Order = "reverse-ordinal"
)

// Stage takes the pods whose stage label is its index.
type Stage struct {
	Order Order
	Batch int
	Hook  Hook
}

// Rule takes the pods that have its name as a label.
type Rule struct {
	Name    string
	Timeout time.Duration
	// Keep keeps every Service of the group.
	Keep   bool
	Stages []Stage
}

// Policy is a namespace's policy, as the manual describes it.
type Policy struct {
	Rules      []Rule
	Foreground []schema.GroupVersionKind
	// StatefulSets is for the pods of a StatefulSet that no rule takes.
	StatefulSets            Stage
	Timeout                 time.Duration
	Kill, ReleaseOnRecreate bool
	// MaxHold is the administrator's limit.
	MaxHold time.Duration
}

// RandomPolicy returns the policy of a seed, with some of these timeouts.
func RandomPolicy(seed uint64, maxHold time.Duration, timeouts ...time.Duration) *Policy {
	d := dice{rand.New(rand.NewPCG(seed, 2))}
	stage := func(hooks ...Hook) Stage {
		return Stage{Order: pick(d, Parallel, Ordinal, ReverseOrdinal), Batch: pick(d, 1, 1, 1, 2), Hook: pick(d, hooks...)}
	}
	p := &Policy{StatefulSets: stage(""), Timeout: pick(d, timeouts...), Kill: d.oneIn(2), ReleaseOnRecreate: d.oneIn(4), MaxHold: maxHold}
	for _, name := range []string{Narrow, Broad} {
		rule := Rule{Name: name, Timeout: pick(d, timeouts...), Keep: d.oneIn(2)}
		for range 3 {
			rule.Stages = append(rule.Stages, stage("", Continue, Continue, Hold))
		}
		p.Rules = append(p.Rules, rule)
	}
	for _, kind := range []schema.GroupVersionKind{Deployment, StatefulSet} {
		if d.oneIn(2) {
			p.Foreground = append(p.Foreground, kind)
		}
	}
	return p
}

// Data is the policy as the data of its ConfigMap. A hook calls the port "http",
// at the path that hookPath gives for the rule.
func (p *Policy) Data(hookPath func(rule string) string) map[string]string {
	data := map[string]string{"timeout": p.Timeout.String(), "statefulset-order": string(p.StatefulSets.Order)}
	if p.StatefulSets.Order != Parallel {
		data["statefulset-batch"] = strconv.Itoa(p.StatefulSets.Batch)
	}
	if p.Kill {
		data["on-timeout"] = "kill"
	}
	if p.ReleaseOnRecreate {
		data["on-recreate"] = "release"
	}
	for _, kind := range p.Foreground {
		data["foreground"] += kind.Kind + " "
	}
	var rules strings.Builder
	for _, rule := range p.Rules {
		fmt.Fprintf(&rules, "- name: %[1]s\n  selector: %[1]s\n  groupBy: %s\n  timeout: %v\n  settle: %v\n", rule.Name, GroupLabel, rule.Timeout, Settle)
		if rule.Keep {
			fmt.Fprintf(&rules, "  keep: {services: %s}\n", GroupLabel)
		}
		rules.WriteString("  stages:\n")
		for n, stage := range rule.Stages {
			fmt.Fprintf(&rules, "    - {name: s%[1]d, selector: %[2]s=%[1]d, order: %[3]s", n, stageLabel, stage.Order)
			if stage.Order != Parallel {
				fmt.Fprintf(&rules, ", batch: %d", stage.Batch)
			}
			if stage.Hook != "" {
				fmt.Fprintf(&rules, ", drain: {port: http, path: %q, onFailure: %s}", hookPath(rule.Name), stage.Hook)
			}
			rules.WriteString("}\n")
		}
	}
	data["rules"] = rules.String()
	return data
}

// Waits reports whether the node is of a kind under the key foreground.
func (p *Policy) Waits(node Node) bool { return slices.Contains(p.Foreground, node.Kind) }

// Keeps reports whether the node is a Service that a rule keeps.
func (p *Policy) Keeps(node Node) bool {
	return node.Kind == Service && slices.ContainsFunc(p.Rules, func(rule Rule) bool { return rule.Keep })
}

// Holds reports whether the node is a pod whose hook says "hold".
func (p *Policy) Holds(node Node) bool { return p.stageOf(node).Hook == Hold }

func (p *Policy) matching(node Node) []Rule {
	return slices.DeleteFunc(slices.Clone(p.Rules), func(rule Rule) bool { return node.Labels[rule.Name] == "" })
}

// stageOf is a pod's stage in the first rule that matches it, if any does.
func (p *Policy) stageOf(node Node) Stage {
	if rules := p.matching(node); len(rules) > 0 {
		return rules[0].Stages[stageIndex(node)]
	}
	return Stage{Order: Parallel}
}

func stageIndex(node Node) int {
	return slices.Index([]string{"0", "1", "2"}, node.Labels[stageLabel])
}
