package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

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

const misnamed = "is no policy; did you mean to name it " + config.PolicyName + "? A prefix or a suffix, such as Helm or Kustomize adds, hides it."

// looksLikePolicy reports whether a ConfigMap's name is not the policy's, and may have been meant as that.
func looksLikePolicy(name string) bool {
	return name != config.PolicyName &&
		(strings.Contains(name, config.PolicyName) || strings.Contains(name, "teardown-config") || Nearest(name, []string{config.PolicyName}) != "")
}

// ownKeys are the policy's keys that no other program's ConfigMap would have.
var ownKeys = []config.Key{config.KeyServiceGrace, config.KeyStatefulSetOrder, config.KeyStatefulSetBatch, config.KeyStatefulSetGrace, config.KeyOnRecreate}

// WhyUnread follows the name of a ConfigMap whose data is a policy's, although neither its name nor a label
// says so. For any other it is empty. Check tells of those whose name alone gives them away.
func WhyUnread(cm *corev1.ConfigMap, limits config.Limits) string {
	if _, labelled := cm.Labels[config.RulesLabel]; labelled || cm.Name == config.PolicyName || looksLikePolicy(cm.Name) {
		return ""
	}
	if slices.ContainsFunc(ownKeys, func(key config.Key) bool { return cm.Data[string(key)] != "" }) {
		return misnamed
	}
	if rules := cm.Data[string(config.KeyRules)]; strings.Contains(rules, "selector") {
		// Other programs have rules too, but no stages.
		if _, err := config.ParseRules(rules, limits); err == nil || strings.Contains(rules, "stages") {
			return `has rules that are not read. To put them in force, label it ` + config.RulesLabel + `: "true".`
		}
	}
	return ""
}
