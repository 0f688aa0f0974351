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
	// Hold is for onFailure.
	Hold, Once bool
}

// Rule takes the pods that have its name as a label.
type Rule struct {
	Name    string
	Timeout time.Duration
	// Batch is that of each stage, or zero for all pods at once.
	Batch int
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
			steps = append(steps, Step{Path: fmt.Sprint("/", stage, "/", n), When: when[:1+d.IntN(3)], Hold: d.OneIn(6), Once: d.OneIn(8)})
		}
		return steps
	}
	p := &Policy{MaxHold: 10 * time.Minute}
	for _, name := range []string{Narrow, Broad} {
		rule := Rule{Name: name, Timeout: pick(d, time.Minute, 2*time.Minute), Batch: pick(d, 0, 0, 1, 2), Steps: steps(name)}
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
	write := func(batch int, steps []Step) {
		if batch > 0 {
			fmt.Fprintf(&rules, "      order: reverse-ordinal\n      batch: %d\n", batch)
		}
		rules.WriteString("      drain:\n")
		for _, step := range steps {
			fmt.Fprintf(&rules, "        - {when: %s, port: 80, path: %s", strings.ReplaceAll(fmt.Sprint(step.When), " ", ", "), step.Path)
			if step.Hold {
				rules.WriteString(", onFailure: hold")
			}
			if step.Once {
				rules.WriteString(", once: true")
			}
			rules.WriteString("}\n")
		}
	}
	for _, rule := range p.Rules {
		fmt.Fprintf(&rules, "- name: %[1]s\n  selector: %[1]s\n  timeout: %v\n  stages:\n    - name: rest\n", rule.Name, rule.Timeout)
		write(rule.Batch, rule.Steps)
		if rule.Leaders != nil {
			rules.WriteString("    - name: leaders\n      probe: {port: 80, path: /role, equals: leader}\n")
			write(rule.Batch, rule.Leaders)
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

// couples reports whether one pod's drain can wait for another's.
func (r Rule) couples() bool {
	return r.Batch > 0 || slices.ContainsFunc(slices.Concat(r.Steps, r.Leaders), func(step Step) bool { return step.Once })
}

func (r Rule) holds() bool {
	return slices.ContainsFunc(slices.Concat(r.Steps, r.Leaders), func(step Step) bool { return step.Hold })
}
