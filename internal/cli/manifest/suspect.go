package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/lint"
	"teardown/internal/ownership"
)

// knownKinds are those that bear on a plan.
var knownKinds = append([]schema.GroupKind{configMap, ownership.Pod, ownership.Namespace, ownership.Service}, workloads...)

var kustomization = schema.GroupKind{Group: "kustomize.config.k8s.io", Kind: "Kustomization"}

// Suspect warns of the objects that may not be read as their author meant.
func Suspect(objects []Manifest, limits config.Limits) (warnings []string) {
	for _, o := range objects {
		for _, warning := range slices.Concat(o.checkType(), o.checkMetadata(), o.checkConfigMap(limits)) {
			warnings = append(warnings, o.File+": "+warning)
		}
	}
	return warnings
}

// checkType leaves custom resources alone, which may have any name. Their groups have a dot.
func (o Manifest) checkType() []string {
	kind := o.GroupVersionKind().GroupKind()
	if kind == kustomization {
		return []string{"it is not applied, so its resources, patches and labels may be missing; pipe kubectl kustomize into - instead."}
	}
	if slices.Contains(knownKinds, kind) && (kind.Group != "" || o.GetAPIVersion() == "v1") {
		return nil
	}
	for _, known := range knownKinds {
		sameGroup := !strings.Contains(kind.Group, ".") || (known.Group != "" && lint.Nearest(kind.Group, []string{known.Group}) != "")
		if sameGroup && lint.Nearest(kind.Kind, []string{known.Kind}) != "" {
			return []string{fmt.Sprintf("%s of %s is left out; did you mean the kind %s of %s?", o.Title(), o.GetAPIVersion(), known.Kind, known.WithVersion("v1").GroupVersion())}
		}
	}
	return nil
}

func (o Manifest) checkMetadata() (warnings []string) {
	for _, field := range []string{"labels", "annotations"} {
		value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", field)
		set, _ := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(set)) {
			if _, text := set[key].(string); !text && set[key] != nil && (!o.IsPolicy() || key != config.RulesLabel) {
				warnings = append(warnings, fmt.Sprintf("%s: the API server takes only strings as %s; put the value of %.100q in quotes.", o.Title(), field, key))
			}
		}
	}
	return warnings
}

func (o Manifest) checkConfigMap(limits config.Limits) (warnings []string) {
	if !o.isConfigMap() {
		return nil
	}
	for _, problem := range lint.Check(lint.Inventory{Policy: config.Policy{Limits: limits}, Items: []lint.Item{o.item()}}) {
		warnings = append(warnings, problem.Message)
	}
	var cm corev1.ConfigMap
	_ = decode(o, &cm) // a field of the wrong type is left out, and the rest is still read
	if o.IsPolicy() {
		return append(warnings, o.checkForeground(cm.Data[string(config.KeyForeground)], limits)...)
	}
	if why := lint.WhyUnread(&cm, limits); why != "" && warnings == nil {
		return []string{o.Title() + " " + why}
	}
	return warnings
}

// checkForeground knows only the usual kinds. Any other may be a custom resource.
func (o Manifest) checkForeground(text string, limits config.Limits) (warnings []string) {
	document, err := config.Parse(config.Source{Name: config.PolicyName, Data: map[string]string{string(config.KeyForeground): text}}, limits)
	if err != nil {
		return nil // Check refuses it
	}
	for _, typed := range config.Resolve(nil, []*config.Document{document}, limits).Foreground {
		if why := whyNoKind(typed); why != "" {
			warnings = append(warnings, fmt.Sprintf("%s: %s lists %q, %s", o.Title(), config.KeyForeground, typed, why))
		}
	}
	return warnings
}

func whyNoKind(typed schema.GroupKind) string {
	if slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "all", "none", "enabled", "disabled"}, strings.ToLower(typed.Kind)) {
		return "but it takes kinds, such as StatefulSet."
	}
	if isUsualOwner(typed) || strings.Contains(typed.Group, ".") {
		return ""
	}
	for _, kind := range workloads {
		if lint.Nearest(typed.Kind, []string{kind.Kind, kind.Kind + "s"}) != "" {
			return fmt.Sprintf("which is no kind; did you mean %s?", kind)
		}
	}
	return ""
}

func isUsualOwner(typed schema.GroupKind) bool {
	return slices.ContainsFunc(workloads, func(kind schema.GroupKind) bool { return isOfKind(kind.WithVersion("v1"), typed) })
}

func (o Manifest) item() lint.Item {
	return lint.Item{Object: ownership.NewObject(o.GroupVersionKind(), o), Annotations: o.GetAnnotations()}
}
