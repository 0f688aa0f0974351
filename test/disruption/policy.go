package disruption

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// narrow and broad name the two rules, in their order, and the labels that they select.
	narrow = "narrow"
	broad  = "broad"
	// lastLabel selects the pods of each rule's last stage, and groupLabel is what a rule may group by.
	lastLabel  = "last"
	groupLabel = "instance"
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
	Grouped bool
	// Prefer asks for the idle pods, and WaitFor makes the pods of the last stage an operator.
	Prefer, WaitFor bool
	// Batch is that of each stage, or zero for all pods at once.
	Batch int
	// These are the steps of its stages. Without Leaders, for the pods that pass a probe, there is no such stage.
	Rest, Leaders, Last []Step
}

// Policy is a namespace's policy, as the manual describes it.
type Policy struct {
	Rules []*Rule
	// MaxHold is the administrator's limit.
	MaxHold time.Duration
}

// noRule is for the pods that no rule selects.
var noRule = &Rule{Timeout: 3 * time.Minute}

func randomPolicy(d dice) *Policy {
	steps := func(stage string) (steps []Step) {
		for n := range 1 + d.IntN(3) {
			when := []Reason{Delete, ScaleToZero, ScaleIn, Rollout, Eviction}
			d.Shuffle(len(when), func(i, j int) { when[i], when[j] = when[j], when[i] })
			steps = append(steps, Step{Path: fmt.Sprint("/", stage, "/", n), When: when[:1+d.IntN(4)], Hold: d.OneIn(10), Once: d.OneIn(12)})
		}
		return steps
	}
	p := &Policy{MaxHold: 4 * time.Minute}
	for _, name := range []string{narrow, broad} {
		rule := &Rule{
			Name: name, Timeout: pick(d, 45*time.Second, 90*time.Second), Grouped: d.OneIn(3), Batch: pick(d, 0, 1, 1, 2, 4),
			Rest: steps(name), Last: steps(name + "/last"), Prefer: d.OneIn(2), WaitFor: !d.OneIn(4),
		}
		if d.OneIn(4) {
			rule.Leaders = steps(name + "/leader")
		}
		p.Rules = append(p.Rules, rule)
	}
	return p
}

// Data is the policy as the data of its ConfigMap.
func (p *Policy) Data() map[string]string {
	var text strings.Builder
	for _, rule := range p.Rules {
		fmt.Fprintf(&text, "- name: %[1]s\n  selector: %[1]s\n  timeout: %v\n", rule.Name, rule.Timeout)
		if rule.Grouped {
			text.WriteString("  groupBy: " + groupLabel + "\n")
		}
		if rule.Prefer {
			text.WriteString("  prefer: {port: 80, path: /idle}\n")
		}
		text.WriteString("  stages:\n    - name: rest\n" + rule.stage(rule.Rest))
		if rule.Leaders != nil {
			text.WriteString("    - name: leaders\n      selector: '!" + lastLabel + "'\n      probe: {port: 80, path: /role, equals: leader}\n" + rule.stage(rule.Leaders))
		}
		text.WriteString("    - name: last\n      selector: " + lastLabel + "\n" + rule.stage(rule.Last))
		if rule.WaitFor {
			text.WriteString("      waitFor: {finalizers: [" + finalizer + "]}\n")
		}
	}
	return map[string]string{"timeout": noRule.Timeout.String(), "rules": text.String()}
}

func (r *Rule) stage(steps []Step) string {
	var text strings.Builder
	if r.Batch > 0 {
		fmt.Fprintf(&text, "      order: reverse-ordinal\n      batch: %d\n", r.Batch)
	}
	text.WriteString("      drain:\n")
	for _, step := range steps {
		fmt.Fprintf(&text, "        - {when: %s, port: 80, path: %s", strings.ReplaceAll(fmt.Sprint(step.When), " ", ", "), step.Path)
		if step.Hold {
			text.WriteString(", onFailure: hold")
		}
		if step.Once {
			text.WriteString(", once: true")
		}
		text.WriteString("}\n")
	}
	return text.String()
}

func (r *Rule) has(is func(Step) bool) bool {
	return slices.ContainsFunc(slices.Concat(r.Rest, r.Leaders, r.Last), is)
}

// ruleOf is the first rule that matches.
func (p *Policy) ruleOf(labels map[string]string) *Rule {
	if i := slices.IndexFunc(p.Rules, func(rule *Rule) bool { return labels[rule.Name] != "" }); i >= 0 {
		return p.Rules[i]
	}
	return noRule
}

func (p *Pod) last() bool { return p.Labels[lastLabel] != "" }

func (p *Pod) sameGroup(other *Pod) bool {
	return p.rule == other.rule && p.rule != noRule && (!p.rule.Grouped || p.Labels[groupLabel] == other.Labels[groupLabel])
}

// sameStage goes by labels, since a leader can move.
func (p *Pod) sameStage(other *Pod) bool { return p.sameGroup(other) && p.last() == other.last() }

// steps are those of the pod's stage. One that fails its steps gives no answer to a probe either.
func (p *Pod) steps() []Step {
	switch {
	case p.last():
		return p.rule.Last
	case p.Leader && p.Health != Failing && p.rule.Leaders != nil:
		return p.rule.Leaders
	default:
		return p.rule.Rest
	}
}

func (p *Pod) stepsFor(reason Reason) []Step {
	return slices.DeleteFunc(slices.Clone(p.steps()), func(step Step) bool { return !slices.Contains(step.When, reason) })
}
