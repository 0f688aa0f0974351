package planner

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// TeardownKey identifies a teardown within its namespace.
type TeardownKey string

const (
	rulePrefix       = "rule/"
	servicePrefix    = "service/"
	ownerPrefix      = "owner/"
	foregroundPrefix = "foreground/"
)

// ruleKey includes the rule's source, since two Helm releases may ship the same name.
func ruleKey(rule *config.Rule, group string) TeardownKey {
	return TeardownKey(rulePrefix + rule.Origin.Source + "/" + rule.Name + "/" + group)
}

func serviceKey(uid types.UID) TeardownKey    { return TeardownKey(servicePrefix + uid) }
func ownerKey(uid types.UID) TeardownKey      { return TeardownKey(ownerPrefix + uid) }
func foregroundKey(uid types.UID) TeardownKey { return TeardownKey(foregroundPrefix + uid) }

func (k TeardownKey) isRule() bool       { return strings.HasPrefix(string(k), rulePrefix) }
func (k TeardownKey) isForeground() bool { return strings.HasPrefix(string(k), foregroundPrefix) }

// Record is what a teardown carries from one reconcile to the next. Its JSON is a stored format.
type Record struct {
	Key TeardownKey `json:"key"`
	// Reason is empty for a deletion.
	Reason config.Reason `json:"reason,omitempty"`
	// Subject is the deleted object, or the workload, that Events are about.
	Subject ownership.Ref `json:"subject"`
	Started time.Time     `json:"started"`
	// LastJoined is the latest Member.Joined.
	LastJoined time.Time `json:"lastJoined,omitzero"`
	// Extended is when the timeout that came with a corrected rule ends.
	Extended time.Time `json:"extended,omitzero"`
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

	// OwnersGone cannot be read, but the garbage collector has asked for their pods.
	OwnersGone []ownership.Ref `json:"ownersGone,omitempty"`
	// Owners are the deleted objects that the pods descend from, or the one that scales in or rolls out.
	Owners []ownership.Ref      `json:"owners,omitempty"`
	Pods   map[types.UID]Member `json:"pods,omitempty"`
	// Stage is the stage in progress and Reached the furthest begun, both from 1.
	Stage   int `json:"stage,omitempty"`
	Reached int `json:"reached,omitempty"`
	// Aborted is TimedOutOutcome or ReleasedOutcome once order and hooks have been given up.
	Aborted Outcome `json:"cut,omitempty"`
	Lost    bool    `json:"lost,omitempty"`
	// Disordered is set once it is clear that the pods cannot go in the order asked for.
	Disordered bool `json:"disordered,omitempty"`
	// Followers are pods that should go before a member, but descend from it.
	Followers []types.UID `json:"followers,omitempty"`

	// Round counts the times that the pods have been probed.
	Round int              `json:"round,omitempty"`
	Once  map[OnceKey]Once `json:"once,omitempty"`

	// Via is for a foreground owner: the descendants that have had dependents, which
	// still lead to those after they are gone themselves.
	Via []types.UID `json:"via,omitempty"`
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

// Deadline is when the last of the members' timeouts ends.
func (r *Record) Deadline() time.Time {
	return later(cmp.Or(r.LastJoined, r.Started).Add(r.Rule.Timeout.Duration), r.Extended)
}

// HasHooks reports whether any stage drains or probes its pods.
func (r *Record) HasHooks() bool { return r.Rule.DrainsFor(r.Reason) || r.hasProbes() }

// Title names the teardown in a sentence.
func (r *Record) Title() string {
	rule := "rule " + r.Rule.Name
	if r.Group != "" {
		rule += " (" + r.Rule.GroupBy + "=" + r.Group + ")"
	}
	switch {
	case r.Reason == config.ReasonEviction:
		return "eviction under " + rule
	case r.Reason != "":
		return string(r.Reason) + " of " + r.Subject.String()
	case r.Key.isRule():
		return rule
	default:
		return r.Subject.String()
	}
}

// noun is the title as it follows "the".
func (r *Record) noun() string {
	if r.Reason != "" {
		return r.Title()
	}
	return "teardown of " + r.Title()
}

// covers reports whether labels match this teardown's rule and group. An earlier rule may match them too.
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
	c.Owners, c.Via, c.Followers = slices.Clone(r.Owners), slices.Clone(r.Via), slices.Clone(r.Followers)
	c.OwnersGone, c.Once = slices.Clone(r.OwnersGone), maps.Clone(r.Once)
	c.Pods = make(map[types.UID]Member, len(r.Pods))
	maps.Copy(c.Pods, r.Pods)
	return c
}
