package config

import (
	"fmt"
	"strings"
	"time"
)

// ownGrace is how a policy spells the zero Grace.
const ownGrace = "pod"

// Grace is how long a pod gets between SIGTERM and SIGKILL. The zero value
// stands for the pod's own terminationGracePeriodSeconds.
type Grace struct {
	period time.Duration
	set    bool
}

// GraceOf returns a Grace that replaces the pod's own.
func GraceOf(period time.Duration) Grace { return Grace{period: max(period, 0), set: true} }

// ParseGrace reads "pod" or a duration of at most limits.MaxGrace.
func ParseGrace(text string, limits Limits) (Grace, error) {
	grace, err := parseGrace(text)
	if err != nil {
		return Grace{}, err
	}
	if grace.period > limits.MaxGrace {
		return Grace{}, aboveLimit(formatDuration(grace.period), formatDuration(limits.MaxGrace), "MAX_GRACE")
	}
	return grace, nil
}

func parseGrace(text string) (Grace, error) {
	if strings.EqualFold(strings.TrimSpace(text), ownGrace) {
		return Grace{}, nil
	}
	period, err := ParseDuration(text)
	if err != nil {
		return Grace{}, fmt.Errorf("%w, or %q for the pod's own", err, ownGrace)
	}
	return GraceOf(period), nil
}

// Seconds returns what to send with a delete, rounded up, or false for the pod's own.
// It is never 0, which would hide the pod from the API while its process still runs.
func (g Grace) Seconds() (int64, bool) {
	if !g.set {
		return 0, false
	}
	seconds := int64(g.period / time.Second)
	if g.period%time.Second != 0 {
		seconds++
	}
	return max(seconds, 1), true
}

// Equal reports whether the two are the same. It lets go-cmp compare policies.
func (g Grace) Equal(other Grace) bool { return g == other }

// String returns the grace as a policy would spell it.
func (g Grace) String() string {
	if !g.set {
		return ownGrace
	}
	return formatDuration(g.period)
}

// MarshalText implements encoding.TextMarshaler.
func (g Grace) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. It applies no limit, so
// that a stored teardown stays readable after the administrator lowers one.
func (g *Grace) UnmarshalText(text []byte) (err error) {
	*g, err = parseGrace(string(text))
	return err
}
