package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/doom"
)

// Key identifies a teardown within its namespace.
type Key string

const (
	rulePrefix       = "rule/"
	servicePrefix    = "service/"
	ownerPrefix      = "owner/"
	foregroundPrefix = "foreground/"
)

// ruleKey includes the rule's source, since two Helm releases may ship the same name.
func ruleKey(rule *config.Rule, group string) Key {
	return Key(rulePrefix + rule.Origin.Source + "/" + rule.Name + "/" + group)
}

func serviceKey(uid types.UID) Key    { return Key(servicePrefix + uid) }
func ownerKey(uid types.UID) Key      { return Key(ownerPrefix + uid) }
func foregroundKey(uid types.UID) Key { return Key(foregroundPrefix + uid) }

func (k Key) isRule() bool       { return strings.HasPrefix(string(k), rulePrefix) }
func (k Key) isForeground() bool { return strings.HasPrefix(string(k), foregroundPrefix) }

// Record is what a teardown carries from pass to pass. Its JSON is a stored format.
type Record struct {
	Key Key `json:"key"`
	// Subject is the deleted object that Events are about.
	Subject doom.Ref  `json:"subject"`
	Started time.Time `json:"started"`
	// Revision is zero while a restart would lose nothing, and then grows with each
	// change that has to be stored.
	Revision int `json:"revision"`

	// Rule pins the policy. A StatefulSet, a Knative Service and any other owner get
	// a nameless rule of one stage, so that there is one way to run a teardown.
	Rule         config.Rule       `json:"rule,omitzero"`
	Group        string            `json:"group,omitempty"`
	OnTimeout    config.OnTimeout  `json:"onTimeout,omitempty"`
	OnRecreate   config.OnRecreate `json:"onRecreate,omitempty"`
	NeverShorten bool              `json:"neverShorten,omitempty"`

	// Owners are the deleted objects that the pods descend from.
	Owners []doom.Ref           `json:"owners,omitempty"`
	Pods   map[types.UID]Member `json:"pods,omitempty"`
	// Stage is the stage in progress and Reached the furthest begun, both from 1.
	Stage   int `json:"stage,omitempty"`
	Reached int `json:"reached,omitempty"`
	// Cut is TimedOutOutcome or ReleasedOutcome once order and hooks have been given up.
	Cut  Outcome `json:"cut,omitempty"`
	Lost bool    `json:"lost,omitempty"`

	// Via is for a foreground owner: the descendants that have had dependents, which
	// still lead to those after they are gone themselves.
	Via []types.UID `json:"via,omitempty"`
}

// Member is a pod's place in a teardown.
type Member struct {
	Stage int `json:"stage,omitempty"`
	// Turn numbers the batches of a stage.
	Turn int `json:"turn,omitempty"`
	// Grace pins an override that came from the pod's Knative Service, which goes first.
	Grace   *config.Grace `json:"grace,omitempty"`
	Drained bool          `json:"drained,omitempty"`
	// Missed is set once the pod has been reported as deleted by someone else.
	Missed bool `json:"missed,omitempty"`
}

// Outcome is how a teardown ended.
type Outcome string

// The outcomes.
const (
	CompletedOutcome Outcome = "completed"
	TimedOutOutcome  Outcome = "timed_out"
	ReleasedOutcome  Outcome = "released"
	// IncompleteOutcome means that a pod is overdue, or did not go as the policy asked.
	IncompleteOutcome Outcome = "incomplete"
)

// Stored reports whether the record has to survive a restart.
func (r *Record) Stored() bool { return r.Revision > 0 }

// Deadline is the end of the teardown's budget.
func (r *Record) Deadline() time.Time { return r.Started.Add(r.Rule.Timeout.Duration) }

// HasHooks reports whether any stage drains its pods.
func (r *Record) HasHooks() bool {
	return slices.ContainsFunc(r.Rule.Stages, func(s config.Stage) bool { return s.Drain != nil })
}

// Title names the teardown in a sentence.
func (r *Record) Title() string {
	switch {
	case !r.Key.isRule():
		return r.Subject.String()
	case r.Group == "":
		return "rule " + r.Rule.Name
	default:
		return "rule " + r.Rule.Name + " (" + r.Rule.GroupBy + "=" + r.Group + ")"
	}
}

// Merge returns the record with the progress that another replica has made in the same teardown.
func (r *Record) Merge(other *Record) Record {
	merged := r.clone()
	merged.Cut = cmp.Or(r.Cut, other.Cut)
	for uid, theirs := range other.Pods {
		if ours, ok := merged.Pods[uid]; ok && theirs.Drained {
			ours.Drained = true
			merged.Pods[uid] = ours
		}
	}
	return merged
}

// covers reports whether labels put a pod in this teardown of a rule.
func (r *Record) covers(labels map[string]string) bool {
	return r.Key.isRule() && r.Rule.Selector.Matches(labels) && labels[r.Rule.GroupBy] == r.Group
}

// stage returns a stage of the rule. One past the last takes the pods that none matches.
func (r *Record) stage(index int) config.Stage {
	if index < len(r.Rule.Stages) {
		return r.Rule.Stages[index]
	}
	return config.Stage{Name: "unmatched", Order: config.Parallel}
}

// changed marks a change that a stored record must not lose.
func (r *Record) changed() {
	if r.Stored() {
		r.Revision++
	}
}

func (r *Record) clone() Record {
	c := *r
	c.Owners, c.Via = slices.Clone(r.Owners), slices.Clone(r.Via)
	c.Pods = make(map[types.UID]Member, len(r.Pods))
	maps.Copy(c.Pods, r.Pods)
	return c
}
