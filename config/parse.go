package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// MaxSources is how many ConfigMaps one namespace's policy may be spread over.
const MaxSources = 100

const (
	// exampleKey is Knative's convention for documentation inside a ConfigMap.
	exampleKey = "_example"
	// maxMistakes keeps a refusal short enough to read.
	maxMistakes = 5
)

// Source is a ConfigMap. Under any name but PolicyName it is one that carries RulesLabel.
type Source struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Data      map[string]string `json:"data,omitempty"`
}

// String returns namespace/name, or the name alone for a manifest without a namespace.
func (s Source) String() string { return strings.TrimPrefix(s.Namespace+"/"+s.Name, "/") }

// Document is a Source that Parse accepted. It never changes.
type Document struct {
	name, source string
	keys         []Key
	// values holds what the keys say. Its other fields mean nothing.
	values  Policy
	recipes []*Document
}

// Parse reads a ConfigMap, or refuses it whole. The error joins an *Error for
// each key that is wrong.
func Parse(source Source, limits Limits) (*Document, error) {
	document := &Document{name: source.Name, source: source.String()}
	if err := document.read(source.Data, limits); err != nil {
		return nil, err
	}
	return document, nil
}

func (d *Document) read(data map[string]string, limits Limits) error {
	var mistakes []error
	for _, typed := range slices.Sorted(maps.Keys(data)) {
		if typed == exampleKey {
			continue
		}
		if len(mistakes) == maxMistakes {
			break
		}
		key, err := oneOf(typed, "key", Keys()...)
		switch {
		case err != nil:
		case slices.Contains(d.keys, key):
			err = errors.New("it is given twice, in two spellings; remove one")
		case key != KeyRules && d.name != PolicyName:
			err = fmt.Errorf("a ConfigMap labelled %s holds only %q; move this key to the ConfigMap %s", RulesLabel, KeyRules, PolicyName)
		default:
			d.keys = append(d.keys, key)
			// `kubectl create configmap --from-file` keeps a Windows file's byte order mark.
			err = d.set(key, strings.TrimPrefix(data[typed], "\ufeff"), limits)
		}
		if err != nil {
			mistakes = append(mistakes, under(key, err))
		}
	}
	return errors.Join(mistakes...)
}

func (d *Document) set(key Key, text string, limits Limits) (err error) {
	switch values := &d.values; key {
	case KeyServiceGrace:
		values.ServiceGrace, err = limits.parseGrace(text)
	case KeyStatefulSetOrder:
		values.StatefulSetOrder, err = parseOrder(text)
	case KeyStatefulSetBatch:
		values.StatefulSetBatch, err = limits.parseBatch(text)
	case KeyStatefulSetGrace:
		values.StatefulSetGrace, err = limits.parseGrace(text)
	case KeyTimeout:
		values.Timeout, err = limits.parseTimeout(text)
	case KeyOnTimeout:
		values.OnTimeout, err = oneOf(text, "value", TimeoutRelease, TimeoutKill)
	case KeyOnRecreate:
		values.OnRecreate, err = oneOf(text, "value", RecreateFinish, RecreateRelease)
	case KeyForeground:
		values.Foreground, err = parseKinds(text, limits)
	case KeyRecipes:
		d.recipes, err = parseRecipes(text, limits)
	case KeyRules:
		values.Rules, err = parseRules(text, d.source, limits)
	}
	return err
}

// words splits a list, whether it is written with commas, with spaces, one to a
// line, or as YAML inside the string.
func words(text string) []string {
	var all []string
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		all = append(all, strings.FieldsFunc(line, func(r rune) bool {
			return unicode.IsSpace(r) || strings.ContainsRune(`,;[]"'`, r)
		})...)
	}
	return slices.DeleteFunc(all, func(word string) bool { return word == "-" })
}

var kindPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,62}$`)

func parseKinds(text string, limits Limits) ([]schema.GroupKind, error) {
	var kinds []schema.GroupKind
	for _, word := range words(text) {
		kind := schema.ParseGroupKind(word)
		kind.Group = strings.ToLower(kind.Group)
		if !kindPattern.MatchString(kind.Kind) || kind.Group != "" && len(validation.IsDNS1123Subdomain(kind.Group)) > 0 {
			return nil, fmt.Errorf("%s is not a kind; write KIND or KIND.GROUP, such as Deployment.apps", quote(word))
		}
		if kinds = addKind(kinds, kind); len(kinds) > limits.MaxForegroundKinds {
			return nil, aboveLimit(len(kinds), limits.MaxForegroundKinds, "MAX_FOREGROUND_KINDS")
		}
	}
	return kinds, nil
}

func addKind(kinds []schema.GroupKind, kind schema.GroupKind) []schema.GroupKind {
	if slices.ContainsFunc(kinds, func(other schema.GroupKind) bool { return strings.EqualFold(other.String(), kind.String()) }) {
		return kinds
	}
	return append(kinds, kind)
}
