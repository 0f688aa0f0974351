package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

const markPrefix = "teardown.dev/"

var configMap = schema.GroupKind{Kind: "ConfigMap"}

// mark is a label or an annotation that people set.
type mark struct {
	annotation bool
	// kinds are those on which it has an effect, and place says so in words.
	kinds []schema.GroupKind
	place string
	// values are all that it takes, if it takes only some.
	values []string
}

const onPods = "a pod template or a Knative Service"

var marks = map[string]mark{
	config.ModeLabel:         {kinds: []schema.GroupKind{ownership.Namespace}, place: "a Namespace", values: []string{string(config.Observe), string(config.Enforce), string(config.Strict)}},
	config.RulesLabel:        {kinds: []schema.GroupKind{configMap}, place: "a ConfigMap", values: []string{"true", "false"}},
	config.SkipLabel:         {kinds: []schema.GroupKind{ownership.Pod, ownership.KnativeService}, place: onPods, values: []string{"true", "false"}},
	config.WaitWhenDownLabel: {kinds: []schema.GroupKind{ownership.Pod}, place: "a pod template", values: []string{"true", "false"}},
	config.GraceAnnotation:   {kinds: []schema.GroupKind{ownership.Pod, ownership.KnativeService}, place: onPods, annotation: true},
}

// checkMarks tells of each mistake once for each owner, however many pods have it.
func (c *checker) checkMarks() {
	inherited := c.marksOfPods()
	told := map[string]bool{}
	for _, item := range c.Items {
		if item.GroupKind() == configMap && item.Labels[config.RulesLabel] != "true" && looksLikePolicy(item.Name) {
			c.warnf(item.Ref, "%s %s", item.Object, misnamed)
		}
		// Controllers copy their own metadata to what they make.
		if len(item.Owners) > 0 && !item.IsPod() {
			continue
		}
		owner := item.UID
		if len(item.Owners) > 0 {
			owner = item.Owners[0].UID
		}
		reachesPods := inherited[item.UID]
		if reachesPods == nil {
			reachesPods = inherited[""]
		}
		for i, set := range []map[string]string{item.Labels, item.Annotations} {
			for _, key := range slices.Sorted(maps.Keys(set)) {
				why := c.checkMark(item, key, set[key], i == 1, reachesPods[key])
				if id := string(owner) + "/" + key + why; why != "" && !told[id] {
					told[id] = true
					c.warnf(item.Ref, "The %s %.100q of %s has no effect: %s.", []string{"label", "annotation"}[i], key, item.Object, why)
				}
			}
		}
	}
}

// marksOfPods has, for each owner, the marks that are in force on a pod below it, and under "" those of any pod.
// Helm and Kustomize put common labels on pods and on all else, where they do no harm.
func (c *checker) marksOfPods() map[types.UID]map[string]bool {
	byUID, found := map[types.UID]Item{}, map[types.UID]map[string]bool{}
	for _, item := range c.Items {
		byUID[item.UID] = item
	}
	for _, pod := range c.Items {
		if !pod.IsPod() {
			continue
		}
		above := []types.UID{""}
		for o := pod; o.Object != nil && len(o.Owners) > 0 && !slices.Contains(above, o.Owners[0].UID); o = byUID[o.Owners[0].UID] {
			above = append(above, o.Owners[0].UID)
		}
		for _, uid := range above {
			if found[uid] == nil {
				found[uid] = map[string]bool{}
			}
			for key, m := range marks {
				if _, labelled := pod.Labels[key]; slices.Contains(m.kinds, ownership.Pod) && (labelled || (m.annotation && pod.GraceOverride != nil)) {
					found[uid][key] = true
				}
			}
		}
	}
	return found
}

// checkMark says why a label or an annotation has no effect, or is empty.
func (c *checker) checkMark(item Item, key, value string, annotation, reachesPods bool) string {
	m, known := marks[key]
	if key == config.SkipLabel {
		value = strings.ToLower(value)
	}
	switch {
	case !known:
		return misspelt(item, key, value)
	case annotation && !m.annotation:
		return "it has to be a label"
	case !annotation && m.annotation:
		return "it has to be an annotation"
	case !slices.Contains(m.kinds, item.GroupKind()):
		if reachesPods && !item.IsPod() {
			return ""
		}
		return "it belongs on " + m.place
	case m.values != nil && !slices.Contains(m.values, value):
		return fmt.Sprintf("its value is %.60q, and has to be one of %s", value, strings.Join(m.values, ", "))
	case key == config.GraceAnnotation:
		if _, err := config.ParseGrace(value, c.Policy.Limits); err != nil {
			return err.Error()
		}
	}
	return ""
}

func misspelt(item Item, key, value string) string {
	domain, name, _ := strings.Cut(strings.ToLower(key), "/")
	known := slices.Sorted(maps.Keys(marks))
	nearest := Nearest(key, known)
	if nearest == "" && strings.HasPrefix(domain, "teardown") && name != "" {
		// Such as teardown.io/skip, and teardown.dev/grace.
		if i := slices.IndexFunc(known, func(k string) bool {
			return strings.HasPrefix(k, markPrefix+name) || strings.HasPrefix(markPrefix+name, k)
		}); i >= 0 {
			nearest = known[i]
		}
	}
	switch {
	case (key == config.KeepLabel && value == string(item.UID)) || key == config.ReleasedAnnotation:
		return "" // teardown's own
	case key == config.KeepLabel:
		return "a Service is kept by a rule's keep field"
	case nearest != "":
		return "it may be meant as " + nearest
	case strings.HasPrefix(key, markPrefix):
		return "teardown reads only " + strings.Join(known, ", ")
	default:
		return ""
	}
}
