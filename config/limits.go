package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Limits are the administrator's limits on what a tenant can configure. Start
// from DefaultLimits: envconfig leaves a field alone when its variable is unset.
type Limits struct {
	// MaxGrace bounds every grace period, those of annotations included.
	MaxGrace time.Duration `envconfig:"MAX_GRACE" json:"maxGrace"`
	// MaxTimeout bounds a teardown's timeout.
	MaxTimeout time.Duration `envconfig:"MAX_TIMEOUT" json:"maxTimeout"`
	// MaxSettle bounds a rule's wait for the rest of its group to be deleted.
	MaxSettle time.Duration `envconfig:"MAX_SETTLE" json:"maxSettle"`
	// MaxHold is how long "onFailure: hold" may keep a pod.
	MaxHold time.Duration `envconfig:"MAX_HOLD" json:"maxHold"`
	// MaxHookTimeout bounds one request or command of a step or a probe.
	MaxHookTimeout time.Duration `envconfig:"MAX_HOOK_TIMEOUT" json:"maxHookTimeout"`
	// MaxBatch bounds a batch size.
	MaxBatch int `envconfig:"MAX_BATCH" json:"maxBatch"`
	// MaxRules bounds the rules of one ConfigMap.
	MaxRules int `envconfig:"MAX_RULES" json:"maxRules"`
	// MaxStages bounds the stages of one rule.
	MaxStages int `envconfig:"MAX_STAGES" json:"maxStages"`
	// MaxSteps bounds a stage's list of drain steps.
	MaxSteps int `envconfig:"MAX_STEPS" json:"maxSteps"`
	// MaxForegroundKinds bounds the kinds under the foreground key.
	MaxForegroundKinds int `envconfig:"MAX_FOREGROUND_KINDS" json:"maxForegroundKinds"`
	// MaxHookRequests bounds the hook requests that one namespace has in flight.
	MaxHookRequests int `envconfig:"MAX_HOOK_REQUESTS" json:"maxHookRequests"`
	// AllowHostNetworkHooks lets hooks call pods whose address is their node's.
	AllowHostNetworkHooks bool `envconfig:"ALLOW_HOST_NETWORK_HOOKS" json:"allowHostNetworkHooks"`
	// AllowExecHooks lets steps and probes run commands, in the namespaces that have bound teardown-exec.
	AllowExecHooks bool `envconfig:"ALLOW_EXEC_HOOKS" json:"allowExecHooks"`
}

// DefaultLimits returns limits that admit every recipe, Celeborn's hours included.
func DefaultLimits() Limits {
	return Limits{
		MaxGrace:           12 * time.Hour,
		MaxTimeout:         24 * time.Hour,
		MaxSettle:          5 * time.Minute,
		MaxHold:            24 * time.Hour,
		MaxHookTimeout:     5 * time.Minute,
		MaxBatch:           10000,
		MaxRules:           100,
		MaxStages:          20,
		MaxSteps:           10,
		MaxForegroundKinds: 20,
		MaxHookRequests:    16,
		AllowExecHooks:     true,
	}
}

// Validate names every limit that no policy could meet.
func (l Limits) Validate() error {
	return errors.Join(
		atLeast("MAX_GRACE", l.MaxGrace, time.Second),
		atLeast("MAX_TIMEOUT", l.MaxTimeout, time.Second),
		atLeast("MAX_SETTLE", l.MaxSettle, 0),
		atLeast("MAX_HOLD", l.MaxHold, 0),
		atLeast("MAX_HOOK_TIMEOUT", l.MaxHookTimeout, time.Second),
		atLeast("MAX_BATCH", l.MaxBatch, 1),
		atLeast("MAX_RULES", l.MaxRules, 0),
		atLeast("MAX_STAGES", l.MaxStages, 1),
		atLeast("MAX_STEPS", l.MaxSteps, 0),
		atLeast("MAX_FOREGROUND_KINDS", l.MaxForegroundKinds, 0),
		atLeast("MAX_HOOK_REQUESTS", l.MaxHookRequests, 1),
	)
}

func atLeast[T int | time.Duration](variable string, value, least T) error {
	if value < least {
		return fmt.Errorf("%s is %v; it must be at least %v", variable, value, least)
	}
	return nil
}

func aboveLimit[T int | string](value, limit T, variable string) error {
	return fmt.Errorf("%v is above the administrator's ceiling of %v; lower it, or ask for a higher %s", value, limit, variable)
}

func (l Limits) parseGrace(text string) (Grace, error) { return ParseGrace(text, l) }

func (l Limits) parseTimeout(text string) (time.Duration, error) {
	return parseDurationWithin(text, time.Second, l.MaxTimeout, "MAX_TIMEOUT")
}

func (l Limits) parseSettle(text string) (time.Duration, error) {
	return parseDurationWithin(text, 0, l.MaxSettle, "MAX_SETTLE")
}

func (l Limits) parseHookTimeout(text string) (time.Duration, error) {
	return parseDurationWithin(text, time.Second, l.MaxHookTimeout, "MAX_HOOK_TIMEOUT")
}

func (l Limits) parseBatch(text string) (int, error) {
	batch, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || batch < 1 {
		return 0, fmt.Errorf("%s is not a number of pods; write a whole number from 1 to %d", quote(strings.TrimSpace(text)), l.MaxBatch)
	}
	if batch > l.MaxBatch {
		return 0, aboveLimit(batch, l.MaxBatch, "MAX_BATCH")
	}
	return batch, nil
}

func parseDurationWithin(text string, least, limit time.Duration, variable string) (time.Duration, error) {
	duration, err := ParseDuration(text)
	switch {
	case err != nil:
		return 0, err
	case duration < least:
		return 0, fmt.Errorf("%s is too short; the least is %s", formatDuration(duration), formatDuration(least))
	case duration > limit:
		return 0, aboveLimit(formatDuration(duration), formatDuration(limit), variable)
	}
	return duration, nil
}
