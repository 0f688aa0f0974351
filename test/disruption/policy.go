package disruption

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Narrow and Broad name the two rules, in their order, and the labels that they select.
const (
	Narrow = "narrow"
	Broad  = "broad"
)

// Step is one step of a drain.
type Step struct {
	// Path tells it from every other.
	Path string
	When []Reason
	Hold bool
}

// Rule takes the pods that have its name as a label.
type Rule struct {
	Name    string
	Timeout time.Duration
	// Leaders are the steps of a last stage, for the pods that pass a probe. Without any there is no such stage.
	Steps, Leaders []Step
}

// Policy is a namespace's policy, as the manual describes it.
type Policy struct {
	Rules []Rule
	// MaxHold is the administrator's limit.
	MaxHold time.Duration
}

func randomPolicy(d dice) *Policy {
	steps := func(stage string) (steps []Step) {
		for n := range 1 + d.IntN(3) {
			when := []Reason{Delete, ScaleIn, Rollout, Eviction}
			d.Shuffle(len(when), func(i, j int) { when[i], when[j] = when[j], when[i] })
			steps = append(steps, Step{Path: fmt.Sprint("/", stage, "/", n), When: when[:1+d.IntN(3)], Hold: d.OneIn(6)})
		}
		return steps
	}
	p := &Policy{MaxHold: 10 * time.Minute}
	for _, name := range []string{Narrow, Broad} {
		rule := Rule{Name: name, Timeout: pick(d, time.Minute, 2*time.Minute), Steps: steps(name)}
		if d.OneIn(3) {
			rule.Leaders = steps(name + "/leader")
		}
		p.Rules = append(p.Rules, rule)
	}
	return p
}

// Data is the policy as the data of its ConfigMap.
func (p *Policy) Data() map[string]string {
	var rules strings.Builder
	write := func(steps []Step) {
		rules.WriteString("      drain:\n")
		for _, step := range steps {
			fmt.Fprintf(&rules, "        - {when: %s, port: 80, path: %s", strings.ReplaceAll(fmt.Sprint(step.When), " ", ", "), step.Path)
			if step.Hold {
				rules.WriteString(", onFailure: hold")
			}
			rules.WriteString("}\n")
		}
	}
	for _, rule := range p.Rules {
		fmt.Fprintf(&rules, "- name: %[1]s\n  selector: %[1]s\n  timeout: %v\n  stages:\n    - name: rest\n", rule.Name, rule.Timeout)
		write(rule.Steps)
		if rule.Leaders != nil {
			rules.WriteString("    - name: leaders\n      probe: {port: 80, path: /role, equals: leader}\n")
			write(rule.Leaders)
		}
	}
	return map[string]string{"rules": rules.String()}
}

// ruleOf is the first rule that matches a pod, or the zero Rule.
func (p *Policy) ruleOf(pod *Pod) Rule {
	if i := slices.IndexFunc(p.Rules, func(rule Rule) bool { return pod.Labels[rule.Name] != "" }); i >= 0 {
		return p.Rules[i]
	}
	return Rule{}
}

// stepsOf returns the steps of a pod's stage. One that fails its steps gives no answer to a probe either.
func (p *Policy) stepsOf(pod *Pod) []Step {
	rule := p.ruleOf(pod)
	if pod.Leader && pod.Health != Failing && rule.Leaders != nil {
		return rule.Leaders
	}
	return rule.Steps
}

func (p *Policy) stepsFor(pod *Pod, reason Reason) []Step {
	return slices.DeleteFunc(slices.Clone(p.stepsOf(pod)), func(step Step) bool { return !slices.Contains(step.When, reason) })
}

// limit is how long a pod may be held.
func (p *Policy) limit(pod *Pod) time.Duration {
	if pod.Health != Healthy && slices.ContainsFunc(p.stepsOf(pod), func(step Step) bool { return step.Hold }) {
		return p.MaxHold
	}
	return p.ruleOf(pod).Timeout
}
