package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const defaultSettle = 5 * time.Second

// RestStage names the place of the pods that no stage selects. No written stage can have this name.
const RestStage = "(rest)"

// Rule takes a set of pods down in stages. A teardown's record pins the rule as
// JSON, so the field names below are a stored format.
type Rule struct {
	Name     string   `json:"name"`
	Selector Selector `json:"selector,omitzero"`
	// Revision is raised to make the rule's open teardowns take up a correction.
	Revision int `json:"revision,omitempty"`
	// GroupBy is a label: each of its values gets a teardown of its own.
	GroupBy string          `json:"groupBy,omitempty"`
	Timeout metav1.Duration `json:"timeout"`
	// Settle is how long a stage waits for live pods of earlier stages to be deleted too.
	Settle metav1.Duration `json:"settle,omitzero"`
	// KeepServices selects the Services that outlive the group's pods.
	KeepServices Selector `json:"keepServices,omitzero"`
	// Prefer asks the pods of a ReplicaSet that scales in. Those that say yes go in place of those that it asked for.
	Prefer *Probe `json:"prefer,omitempty"`
	// Stages is never empty. A pod belongs to the first stage whose probe it passes,
	// among those whose selector is absent or matches it. Of the stages without a
	// probe, it otherwise belongs to the first whose selector matches it, else to the
	// one without a selector, else it goes after them all.
	Stages []Stage `json:"stages"`
	Origin Origin  `json:"origin,omitzero"`
}

// Stage is the pods of a rule that go at the same point.
type Stage struct {
	Name     string   `json:"name"`
	Selector Selector `json:"selector,omitzero"`
	Probe    *Probe   `json:"probe,omitempty"`
	Order    Order    `json:"order"`
	// Batch is how many pods go together. Zero means all of them.
	Batch   int     `json:"batch,omitempty"`
	Grace   Grace   `json:"grace"`
	WaitFor WaitFor `json:"waitFor,omitzero"`
	// Steps are the stage's drain, in order, whatever their reasons.
	Steps  []Hook `json:"steps,omitempty"`
	Origin Origin `json:"origin,omitzero"`
}

// UnmarshalJSON also reads "drain", under which records of format version 1 may hold a stage's only step.
func (s *Stage) UnmarshalJSON(data []byte) error {
	type stage Stage // without this method
	stored := struct {
		*stage
		Drain *Hook `json:"drain"`
	}{stage: (*stage)(s)}
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if stored.Drain != nil {
		s.Steps = []Hook{*stored.Drain}
	}
	return nil
}

// StepsFor returns the steps that drain a pod which stops for this reason, in order.
func (s Stage) StepsFor(reason Reason) []Hook {
	return slices.DeleteFunc(slices.Clone(s.Steps), func(step Hook) bool { return !step.RunsFor(reason) })
}

// DrainsFor reports whether any step of the rule runs for this reason.
func (r Rule) DrainsFor(reason Reason) bool {
	return slices.ContainsFunc(r.Stages, func(s Stage) bool { return len(s.StepsFor(reason)) > 0 })
}

// UsesExec reports whether any step or question of the rule runs a command.
func (r Rule) UsesExec() bool { return r.anyHook(Hook.UsesExec) }

// UsesSecret reports whether any step or question of the rule needs HookSecret.
func (r Rule) UsesSecret() bool { return r.anyHook(Hook.UsesSecret) }

func (r Rule) anyHook(is func(Hook) bool) bool {
	return r.Prefer != nil && is(r.Prefer.Hook()) || slices.ContainsFunc(r.Stages, func(s Stage) bool {
		return s.Probe != nil && is(s.Probe.Hook()) || slices.ContainsFunc(s.Steps, is)
	})
}

// parseRules reads the value of the rules key. A rule without a timeout is left
// without one, for Resolve to fill in.
func parseRules(text, source string, limits Limits) ([]Rule, error) {
	documents, _, err := parseYAML(text)
	if err != nil {
		return nil, err
	}
	var rules []Rule
	for _, document := range documents {
		items, err := document.list(`start each rule with "- name: NAME"`)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if len(rules) == limits.MaxRules {
				return nil, item.fail(aboveLimit(len(rules)+1, limits.MaxRules, "MAX_RULES"))
			}
			item.field = "" // the line says which rule it is
			rule, err := parseRule(item, source, limits)
			if err != nil {
				return nil, err
			}
			if slices.ContainsFunc(rules, func(other Rule) bool { return other.Name == rule.Name }) {
				return nil, item.at("name").failf("an earlier rule is named %q too; rename one", rule.Name)
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

func parseRule(n node, source string, limits Limits) (Rule, error) {
	origin := Origin{Source: source, Key: KeyRules, Line: n.Line}
	rule := Rule{
		Settle: metav1.Duration{Duration: min(defaultSettle, limits.MaxSettle)},
		Stages: []Stage{{Name: "all", Order: Parallel, Origin: origin}},
		Origin: origin,
	}
	var shared []Hook
	err := n.decode(fields{
		"name":     scalar(&rule.Name, parseName),
		"selector": scalar(&rule.Selector, ParseSelector),
		"revision": scalar(&rule.Revision, parseRevision),
		"groupBy":  scalar(&rule.GroupBy, parseLabelKey),
		"timeout":  scalar(&rule.Timeout.Duration, limits.parseTimeout),
		"settle":   scalar(&rule.Settle.Duration, limits.parseSettle),
		"keep": func(keep node) error {
			return keep.decode(fields{"services": scalar(&rule.KeepServices, ParseSelector)})
		},
		"prefer": func(prefer node) (err error) {
			rule.Prefer, err = parseProbe(prefer, limits)
			return err
		},
		"drain": func(drain node) (err error) {
			shared, err = parseSteps(drain, limits)
			return err
		},
		"stages": func(stages node) (err error) {
			rule.Stages, err = parseStages(stages, source, limits)
			return err
		},
	})
	switch {
	case err != nil:
		return Rule{}, err
	case rule.Name == "":
		return Rule{}, n.at("name").failf(`missing; add one, such as "name: etl"`)
	case rule.Selector.IsZero():
		return Rule{}, n.at("selector").failf(`missing; add the pods' labels, such as "selector: app=etl"`)
	case shared != nil:
		return rule, rule.share(shared, n.at("drain"))
	}
	return rule, nil
}

// share gives the rule's own steps to each stage that has none. The pods that no stage
// selects get a last stage, which has the rule's Origin, so that they are drained too.
func (r *Rule) share(steps []Hook, n node) error {
	if !slices.ContainsFunc(r.Stages, func(s Stage) bool { return s.Selector.IsZero() && s.Probe == nil }) {
		r.Stages = append(r.Stages, Stage{Name: RestStage, Order: Parallel, Origin: r.Origin})
	}
	encoded, _ := json.Marshal(steps) // they have nothing that could fail to encode
	size := 0
	for i := range r.Stages {
		if r.Stages[i].Steps == nil {
			r.Stages[i].Steps, size = steps, size+len(encoded)
		}
	}
	switch {
	case size == 0:
		return n.failf("every stage has a drain of its own, so this one would never run; remove it")
	case size > maxYAMLBytes:
		return n.failf("with a copy for each stage it has more than %d bytes; shorten it", maxYAMLBytes)
	}
	return nil
}

func parseStages(n node, source string, limits Limits) ([]Stage, error) {
	const fix = `start each stage with "- name: NAME"`
	items, err := n.list(fix)
	switch {
	case err != nil:
		return nil, err
	case len(items) == 0:
		return nil, n.failf("the list is empty; %s, or leave the field out", fix)
	case len(items) > limits.MaxStages:
		return nil, n.fail(aboveLimit(len(items), limits.MaxStages, "MAX_STAGES"))
	}
	var stages []Stage
	for _, item := range items {
		stage, err := parseStage(item, source, limits)
		if err != nil {
			return nil, err
		}
		for _, earlier := range stages {
			if earlier.Name == stage.Name {
				return nil, item.at("name").failf("an earlier stage is named %q too; rename one", stage.Name)
			}
			if earlier.Selector.Equal(stage.Selector) && reflect.DeepEqual(earlier.Probe, stage.Probe) {
				return nil, item.at("selector").failf("stage %q already takes these pods; give each stage a selector or a probe of its own", earlier.Name)
			}
		}
		stages = append(stages, stage)
	}
	return stages, nil
}

func parseStage(n node, source string, limits Limits) (Stage, error) {
	stage := Stage{Order: Parallel, Origin: Origin{Source: source, Key: KeyRules, Line: n.Line}}
	err := n.decode(fields{
		"name":     scalar(&stage.Name, parseName),
		"selector": scalar(&stage.Selector, ParseSelector),
		"order":    scalar(&stage.Order, parseOrder),
		"batch":    scalar(&stage.Batch, limits.parseBatch),
		"grace":    scalar(&stage.Grace, limits.parseGrace),
		"waitFor":  stage.WaitFor.read,
		"probe": func(probe node) (err error) {
			stage.Probe, err = parseProbe(probe, limits)
			return err
		},
		"drain": func(drain node) (err error) {
			stage.Steps, err = parseSteps(drain, limits)
			return err
		},
	})
	if err != nil {
		return Stage{}, err
	}
	if stage.Name == "" {
		return Stage{}, n.at("name").failf(`missing; add one, such as "name: workers"`)
	}
	if stage.Order != Parallel && stage.Batch == 0 {
		stage.Batch = 1
	}
	return stage, nil
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func parseName(text string) (string, error) {
	if text = strings.TrimSpace(text); !namePattern.MatchString(text) {
		return "", fmt.Errorf("%s is not a name; use up to 63 letters, digits, '-', '_' and '.'", quote(text))
	}
	return text, nil
}

func parseRevision(text string) (int, error) {
	revision, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || revision < 0 {
		return 0, fmt.Errorf("%s is not a revision; write a whole number from 0 to %d", quote(strings.TrimSpace(text)), math.MaxInt32)
	}
	return int(revision), nil
}

func parseLabelKey(text string) (string, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "=") {
		return "", errors.New(`it takes a label's key without a value, such as "groupBy: job-id"`)
	}
	if len(validation.IsQualifiedName(text)) > 0 {
		return "", fmt.Errorf("%s is not a label's key; write one like app.kubernetes.io/instance", quote(text))
	}
	return text, nil
}

func parseOrder(text string) (Order, error) {
	return oneOf(text, "order", ReverseOrdinal, Ordinal, Parallel)
}
