package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/ownership"
)

// checkRules deals the pods to the rules as the planner would, and looks at what each gets.
func (c *checker) checkRules() {
	rules := c.Policy.Rules
	var pods, services, unruled []Item
	taken := make([][]Item, len(rules))
	for _, item := range c.Items {
		if item.GroupKind() == ownership.Service {
			services = append(services, item)
		}
		if !item.IsPod() || item.Finished {
			continue
		}
		pods = append(pods, item)
		if i := c.ruleOf(item); i >= 0 {
			taken[i] = append(taken[i], item)
		} else {
			unruled = append(unruled, item)
		}
	}
	for i := range rules {
		rule := &rules[i]
		switch shadowed := slices.IndexFunc(pods, func(pod Item) bool { return rule.Selector.Matches(pod.Labels) }); {
		case len(taken[i]) > 0:
			c.checkRule(rule, taken[i], services)
		case c.isClusterDefault(rule):
		case shadowed >= 0:
			c.warnf(c.namespace, "%s gets no pod: an earlier rule, %s, takes those that it matches.", title(rule), rules[c.ruleOf(pods[shadowed])].Name)
		default:
			c.warnf(c.namespace, "%s matches no pod%s.", title(rule), whyNone(rule.Selector, pods))
		}
	}
	c.checkForeignSets(unruled)
}

func (c *checker) ruleOf(pod Item) int {
	return slices.IndexFunc(c.Policy.Rules, func(rule config.Rule) bool { return rule.Selector.Matches(pod.Labels) })
}

// isClusterDefault reports whether a rule is there for all namespaces, most of which have no pod for it.
func (c *checker) isClusterDefault(rule *config.Rule) bool {
	source := rule.Origin.Source
	if strings.HasPrefix(source, "recipe ") {
		source = c.Policy.Origins[config.KeyRecipes].Source
	}
	return strings.HasPrefix(source, c.SystemNamespace+"/")
}

func title(rule *config.Rule) string {
	return fmt.Sprintf("Rule %s (%s)", rule.Name, rule.Origin.Source)
}

func (c *checker) checkRule(rule *config.Rule, pods, services []Item) {
	if rule.GroupBy != "" && !slices.ContainsFunc(pods, func(pod Item) bool { return labels.Set(pod.Labels).Has(rule.GroupBy) }) {
		c.warnf(c.namespace, "%s is grouped by the label %s, which none of its pods has, so they all go as one group%s.", title(rule), rule.GroupBy, didYouMean(rule.GroupBy, keysOf(pods)))
	}
	if keep := rule.KeepServices; !keep.IsZero() && !c.ServicesUnknown && !slices.ContainsFunc(services, func(s Item) bool { return keep.Matches(s.Labels) }) {
		why := whyNone(keep, services)
		if slices.ContainsFunc(services, func(s Item) bool { return s.Name == keep.String() }) {
			why = fmt.Sprintf(": it takes a label selector, and %s is a Service's name", keep)
		}
		c.warnf(c.namespace, "%s: keep matches no Service%s.", title(rule), why)
	}
	if rule.UsesExec() && c.ExecDenied {
		c.failf(c.namespace, "%s runs commands, which the function may not do in this namespace. To let it: %s", title(rule), hook.GrantExec(c.SystemNamespace, c.Namespace))
	}
	for _, warning := range CheckRule(rule) {
		c.warnf(c.namespace, "%s", warning)
	}
	groups := map[string][]Item{}
	for _, pod := range pods {
		groups[PeerGroup(rule, pod.Object)] = append(groups[PeerGroup(rule, pod.Object)], pod)
	}
	if rule.Prefer != nil {
		c.checkPrefer(title(rule)+": its prefer", *rule.Prefer, pods)
	}
	for i, stage := range rule.Stages {
		place := fmt.Sprintf("%s, stage %s", title(rule), stage.Name)
		members := slices.DeleteFunc(slices.Clone(pods), func(pod Item) bool { return !rule.MayBeInStage(i, pod.Labels) })
		switch {
		case len(members) > 0:
			c.checkStage(place, stage, members, func(pod Item) []Item { return groups[PeerGroup(rule, pod.Object)] })
			c.checkEviction(place, rule, stage)
		case stage.Name == config.RestStage:
		case stage.Selector.IsZero() || slices.ContainsFunc(pods, func(pod Item) bool { return stage.Selector.Matches(pod.Labels) }):
			c.warnf(c.namespace, "%s, gets no pod: other stages take them all.", place)
		default:
			c.warnf(c.namespace, "%s, matches none of the rule's pods%s.", place, whyNone(stage.Selector, pods))
		}
	}
}

// PeerGroup is the same for pods of a rule that are each other's peers. Without a group, those are the pods of one owner.
func PeerGroup(rule *config.Rule, pod *ownership.Object) string {
	if group := pod.Labels[rule.GroupBy]; group != "" || len(pod.Owners) == 0 {
		return group
	}
	return "/" + string(pod.Owners[0].UID)
}

// checkForeignSets tells of another group's StatefulSets, such as OpenKruise's, whose name promises an order.
func (c *checker) checkForeignSets(unruled []Item) {
	told := map[ownership.Ref]bool{}
	for _, pod := range unruled {
		for _, owner := range pod.Owners {
			if owner.Kind == ownership.StatefulSet.Kind && owner.GroupKind() != ownership.StatefulSet && !told[owner] && !config.Skipped(pod.Labels) {
				told[owner] = true
				c.warnf(owner, "The pods of %s (%s) go all at once: the statefulset-* keys are for apps/v1 alone. To order them, select them in a rule whose stage says \"order: reverse-ordinal\".", owner, owner.APIVersion)
			}
		}
	}
}

// whyNone names, as a clause to append, the first term of a selector that no item meets.
func whyNone(selector config.Selector, items []Item) string {
	terms, _ := labels.ParseToRequirements(selector.String()) // it has been parsed before
	for _, term := range terms {
		if len(items) == 0 || slices.ContainsFunc(items, func(item Item) bool { return term.Matches(labels.Set(item.Labels)) }) {
			continue
		}
		values := map[string]bool{}
		for _, item := range items {
			if value, has := item.Labels[term.Key()]; has {
				values[value] = true
			}
		}
		if len(values) == 0 {
			return fmt.Sprintf(": none has the label %s%s", term.Key(), didYouMean(term.Key(), keysOf(items)))
		}
		return fmt.Sprintf(": none meets %s%s", term.String(), didYouMean(cmp.Or(term.ValuesUnsorted()...), slices.Sorted(maps.Keys(values))))
	}
	if len(items) == 0 {
		return ""
	}
	return ": none meets all of " + selector.String()
}

func keysOf(items []Item) []string {
	keys := map[string]bool{}
	for _, item := range items {
		for key := range item.Labels {
			keys[key] = true
		}
	}
	return slices.Sorted(maps.Keys(keys))
}
