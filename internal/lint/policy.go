package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"teardown/config"
)

// CheckRule returns the mistakes that show without any pod.
func CheckRule(rule *config.Rule) (warnings []string) {
	for _, stage := range rule.Stages {
		if unknown := unknownVariables(stage); unknown != nil {
			warnings = append(warnings, fmt.Sprintf("%s, stage %s, waits for the very text %s, since that is no variable. If it is meant so, write a second $ before it.",
				title(rule), stage.Name, strings.Join(unknown, ", ")))
		}
		usual, found := usualStage(rule, stage)
		if stage.Probe == nil || !found {
			continue
		}
		var lost []string
		for _, reason := range config.Reasons() {
			if len(usual.StepsFor(reason)) > 0 && len(stage.StepsFor(reason)) == 0 {
				lost = append(lost, string(reason))
			}
		}
		if lost != nil {
			warnings = append(warnings, fmt.Sprintf("%s, stage %s, has no step for %s, so a pod that passes its probe goes undrained. The steps of stage %s do not apply to it.",
				title(rule), stage.Name, strings.Join(lost, ", "), usual.Name))
		}
	}
	return warnings
}

// unknownVariables finds what looks like a variable in an equals, and is taken as text.
func unknownVariables(stage config.Stage) (unknown []string) {
	steps := slices.Clone(stage.Steps)
	if stage.Probe != nil {
		steps = append(steps, stage.Probe.Hook())
	}
	var captured []config.Variable
	for _, step := range steps {
		captured = slices.AppendSeq(captured, maps.Keys(step.Capture))
		for _, question := range []*config.Until{step.Unless, step.Until} {
			if question != nil && question.Equals != nil {
				_, names := question.Equals.Known(captured)
				unknown = append(unknown, names...)
			}
		}
	}
	return unknown
}

// usualStage is where the pods of a probe's stage are while they do not pass, as far as the selectors' texts tell.
func usualStage(rule *config.Rule, probed config.Stage) (config.Stage, bool) {
	plain := slices.DeleteFunc(slices.Clone(rule.Stages), func(s config.Stage) bool { return s.Probe != nil })
	i := slices.IndexFunc(plain, func(s config.Stage) bool { return s.Selector.String() == probed.Selector.String() })
	if i < 0 {
		i = slices.IndexFunc(plain, func(s config.Stage) bool { return s.Selector.IsZero() || probed.Selector.IsZero() })
	}
	if i < 0 {
		return config.Stage{}, false
	}
	return plain[i], true
}

// Unlabelled follows the name of a ConfigMap that HasUnreadRules.
const Unlabelled = `has rules that are not read. To put them in force, label it ` + config.RulesLabel + `: "true".`

// HasUnreadRules reports whether a ConfigMap's data is a policy's, although neither its name nor a label says so.
func HasUnreadRules(name string, labels map[string]string, rules string, limits config.Limits) bool {
	if _, labelled := labels[config.RulesLabel]; labelled || name == config.PolicyName || !strings.Contains(rules, "selector") {
		return false
	}
	// Other programs have rules too, but no stages.
	_, err := config.Parse(config.Source{Name: name, Data: map[string]string{string(config.KeyRules): rules}}, limits)
	return err == nil || strings.Contains(rules, "stages")
}
