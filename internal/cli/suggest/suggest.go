// Package suggest writes rules for workloads that it recognises. A system is a template in systems/.
package suggest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/ownership"
)

// Suggestion is ConfigMaps to apply, and what their user has to know and do.
type Suggestion struct {
	YAML     string
	Notes    []string
	Commands []string
}

// Resources are one namespace's objects of the Kinds.
type Resources struct {
	Objects []*unstructured.Unstructured
	// Namespace goes into the ConfigMaps, unless it is "". Commands then use Fallback.
	Namespace, Fallback string
	Settings            config.Settings
}

type suggester struct {
	Resources
	systems   []*system
	workloads []*workload
	services  map[string]labels.Set

	// rules has the text of each ConfigMap's rules, by the name of the system or recipe.
	rules      map[string]string
	notes      []string
	secretKeys []string
}

// unknown names the ConfigMap of the rules that are left to the user.
const unknown = "other"

// For suggests a rule for each workload.
func For(in Resources) (Suggestion, error) {
	s := &suggester{Resources: in, systems: loadSystems(), services: map[string]labels.Set{}, rules: map[string]string{}}
	for _, object := range in.Objects {
		if object.GroupVersionKind().GroupKind() == ownership.Service {
			s.services[object.GetName()] = object.GetLabels()
			continue
		}
		w, err := readWorkload(object)
		if err != nil {
			return Suggestion{}, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
		s.workloads = append(s.workloads, w)
	}
	var alike [][]*fit
	for _, w := range s.workloads {
		f, err := s.fit(w)
		if why, declined := errors.AsType[declinedError](err); declined {
			s.notes = append(s.notes, fmt.Sprintf("%s gets a commented rule without steps: %s", w, why))
			s.rules[unknown] += prefix("# ", head(w.Name, w.selector(), "")+"  stages:\n    - name: pods\n      batch: 1\n")
		} else if err != nil {
			return Suggestion{}, fmt.Errorf("%s: %w", w, err)
		} else if f != nil {
			alike = join(alike, f)
		}
	}
	for _, fits := range alike {
		s.addRules(fits)
	}
	if len(s.rules) == 0 {
		return Suggestion{}, errors.New("there is no StatefulSet, Deployment or DaemonSet")
	}
	return s.print()
}

// fit returns nil for a workload that a recipe covers, or that needs no rule.
func (s *suggester) fit(w *workload) (*fit, error) {
	if covered, err := s.addRecipe(w); covered || err != nil || w.is(ownership.Job) {
		return nil, err
	}
	for _, system := range s.systems {
		container, port, found := system.find(w)
		switch {
		case !found || !w.is(ownership.StatefulSet):
			continue
		case ptr.Deref(w.Spec.Replicas, 1) == 1:
			return nil, declinedError("it has one pod, which has nobody to hand over to.")
		}
		f := &fit{workload: w, system: system, container: container, port: port, namespace: cmp.Or(s.Namespace, s.Fallback), others: s.workloads}
		var body strings.Builder
		err := system.rule.Funcs(f.functions()).Execute(&body, f)
		f.body = strings.TrimSpace(body.String()) + "\n"
		return f, err
	}
	return nil, declinedError("it is no system that teardown knows.")
}

// addRecipe copies a recipe's rules, since to name it would replace the namespace's config-teardown.
func (s *suggester) addRecipe(w *workload) (covered bool, _ error) {
	for _, name := range config.Recipes() {
		data, err := config.RecipeData(name)
		if err != nil {
			return false, err
		}
		text := data[string(config.KeyRules)]
		rules, err := config.ParseRules(text, config.DefaultSettings().Limits)
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(rules, func(rule config.Rule) bool { return rule.Selector.Matches(w.podLabels()) }) {
			s.rules[name] = text
			s.notes = append(s.notes, fmt.Sprintf("%s gets the rule of the recipe %s. \"recipes: %[2]s\" in %s does the same, and follows upgrades.", w, name, config.PolicyName))
			return true, nil
		}
	}
	return false, nil
}

// join puts together the workloads of one application whose rules would read the same.
func join(alike [][]*fit, f *fit) [][]*fit {
	for i, fits := range alike {
		if fits[0].body == f.body && fits[0].application() == f.application() {
			alike[i] = append(fits, f)
			return alike
		}
	}
	return append(alike, []*fit{f})
}

// addRules writes one rule for all releases, unless that would take in another workload's pods.
func (s *suggester) addRules(fits []*fit) {
	first := fits[0]
	common, groupBy := maps.Clone(first.selector()), firstKey(first.selector(), releaseLabels...)
	for _, f := range fits {
		maps.DeleteFunc(common, func(key, value string) bool { return key == groupBy || f.selector()[key] != value })
		s.notes, s.secretKeys = append(s.notes, f.notes...), append(s.secretKeys, f.secretKeys...)
	}
	if first.system.SpansReleases {
		groupBy = ""
	}
	foreign := func(w *workload) bool {
		return common.AsSelector().Matches(w.podLabels()) && !slices.ContainsFunc(fits, func(f *fit) bool { return f.workload == w })
	}
	// Without a release label, nothing says that two workloads are one cluster.
	if len(common) > 0 && !slices.ContainsFunc(s.workloads, foreign) && (groupBy != "" || first.system.SpansReleases) {
		s.rules[first.system.name] += head(first.Name, common, groupBy) + s.keep(first, common) + prefix("  ", first.body)
		return
	}
	for _, f := range fits {
		s.rules[f.system.name] += head(f.Name, f.selector(), "") + s.keep(f, f.selector()) + prefix("  ", f.body)
	}
}

func head(name string, selector labels.Set, groupBy string) string {
	text := fmt.Sprintf("- name: %.63s\n  selector: %s\n", name, selector)
	if groupBy != "" {
		text += fmt.Sprintf("  groupBy: %s\n", groupBy)
	}
	return text
}

// keep selects the headless Service, through which the members find each other, by the labels that it shares with them.
func (s *suggester) keep(f *fit, selector labels.Set) string {
	shared := maps.Clone(selector)
	maps.DeleteFunc(shared, func(key, value string) bool { return s.services[f.Spec.ServiceName][key] != value })
	if len(shared) == 0 {
		return ""
	}
	return fmt.Sprintf("  keep:\n    services: %s\n", shared)
}

// print also parses each ConfigMap, so that the caller's limits are kept.
func (s *suggester) print() (Suggestion, error) {
	var documents, commands []string
	namespace, usesExec := cmp.Or(s.Namespace, s.Fallback), false
	for _, name := range slices.Sorted(maps.Keys(s.rules)) {
		rules, err := config.ParseRules(s.rules[name], s.Settings.Limits)
		if err != nil {
			return Suggestion{}, fmt.Errorf("the rule for %s does not fit this cluster: %w", name, err)
		}
		usesExec = usesExec || slices.ContainsFunc(rules, func(rule config.Rule) bool { return rule.UsesExec() })
		document := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s-teardown\n", name)
		if s.Namespace != "" {
			document += fmt.Sprintf("  namespace: %q\n", s.Namespace)
		}
		documents = append(documents, document+fmt.Sprintf("  labels:\n    %s: \"true\"\ndata:\n  rules: |\n%s", config.RulesLabel, prefix("    ", s.rules[name])))
	}
	if usesExec {
		commands = append(commands, hook.GrantExec(s.Settings.SystemNamespace, namespace))
	}
	if len(s.secretKeys) > 0 {
		create := fmt.Sprintf("kubectl create secret generic %s -n %s", config.HookSecret, namespace)
		commands = append(commands, strings.Join(append([]string{create}, s.secretKeys...), " \\\n  "))
	}
	return Suggestion{YAML: strings.Join(documents, "---\n"), Notes: s.notes, Commands: commands}, nil
}

// prefix puts text before each line that is not empty.
func prefix(text, lines string) string {
	var out strings.Builder
	for line := range strings.Lines(lines) {
		if line != "\n" {
			out.WriteString(text)
		}
		out.WriteString(line)
	}
	return out.String()
}
