package config

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// maxSelectorBytes bounds the work of matching one selector against every pod.
const maxSelectorBytes = 4096

// Selector is a label selector in kubectl's syntax. Unlike kubectl's, the zero
// value matches nothing, so that a forgotten selector can never mean every pod.
type Selector struct{ parsed labels.Selector }

// ParseSelector reads a selector, which must not be empty.
func ParseSelector(text string) (Selector, error) {
	const example = "write it as for kubectl -l, such as app=db,role!=backup"
	text = strings.TrimSpace(text)
	if text == "" {
		return Selector{}, errors.New("the selector is empty; " + example)
	}
	if len(text) > maxSelectorBytes {
		return Selector{}, tooLong(len(text), maxSelectorBytes)
	}
	parsed, err := labels.Parse(text)
	if err != nil || parsed.Empty() {
		return Selector{}, fmt.Errorf("%s is not a label selector; %s", quote(text), example)
	}
	return Selector{parsed: parsed}, nil
}

// IsZero reports whether no selector was given.
func (s Selector) IsZero() bool { return s.parsed == nil }

// Matches reports whether an object with these labels is selected.
func (s Selector) Matches(set map[string]string) bool {
	return !s.IsZero() && s.parsed.Matches(labels.Set(set))
}

// Equal reports whether the two have the same requirements.
func (s Selector) Equal(other Selector) bool { return s.String() == other.String() }

// String returns the selector in canonical form, which is empty for the zero value.
func (s Selector) String() string {
	if s.IsZero() {
		return ""
	}
	return s.parsed.String()
}

// MarshalText implements encoding.TextMarshaler.
func (s Selector) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Selector) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*s = Selector{}
		return nil
	}
	*s, err = ParseSelector(string(text))
	return err
}
