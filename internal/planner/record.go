package planner

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// TeardownKey identifies a group's record within its namespace.
type TeardownKey string

const (
	rulePrefix       = "rule/"
	servicePrefix    = "service/"
	ownerPrefix      = "owner/"
	foregroundPrefix = "foreground/"
)

// RuleKey includes the rule's source, since two Helm releases may ship the same name.
func RuleKey(rule *config.Rule, group string) TeardownKey {
	return TeardownKey(rulePrefix + rule.Origin.Source + "/" + rule.Name + "/" + group)
}

// OwnerKey is for the pods of a workload that no rule selects.
func OwnerKey(uid types.UID) TeardownKey { return TeardownKey(ownerPrefix + uid) }

func serviceKey(uid types.UID) TeardownKey    { return TeardownKey(servicePrefix + uid) }
func foregroundKey(uid types.UID) TeardownKey { return TeardownKey(foregroundPrefix + uid) }

func (k TeardownKey) isRule() bool       { return strings.HasPrefix(string(k), rulePrefix) }
func (k TeardownKey) isForeground() bool { return strings.HasPrefix(string(k), foregroundPrefix) }

// Record is what a group carries from one reconcile to the next: every pod of it that is
// going, for whatever reason. Its JSON is a stored format.
type Record struct {
	Key TeardownKey `json:"key"`
	// Stored is set once a restart would lose something.
	Stored bool `json:"stored,omitempty"`
	// Reason is the strongest that a member has had. Subject is the deleted object, or the workload, that Events are about.
	Reason  config.Reason `json:"reason"`
	Subject ownership.Ref `json:"subject"`
	Started time.Time     `json:"started"`
	// LastJoined is the latest Member.Joined.
	LastJoined time.Time `json:"lastJoined,omitzero"`
	// Extended is when the timeout that came with a corrected rule ends.
	Extended time.Time `json:"extended,omitzero"`
	Claim    Claim     `json:"claim,omitzero"`

	// Rule pins the policy. A StatefulSet, a Knative Service and any other owner get
	// a nameless rule of one stage, so that there is one way to run a teardown.
	Rule         config.Rule       `json:"rule,omitzero"`
	Group        string            `json:"group,omitempty"`
	OnTimeout    config.OnTimeout  `json:"onTimeout,omitempty"`
	OnRecreate   config.OnRecreate `json:"onRecreate,omitempty"`
	NeverShorten bool              `json:"neverShorten,omitempty"`
	// DefaultOrder is set while the pods follow an order that no policy has asked for.
	DefaultOrder bool `json:"defaultOrder,omitempty"`

	// OwnersGone cannot be read, but the garbage collector has asked for their pods.
	OwnersGone []ownership.Ref `json:"ownersGone,omitempty"`
	// Owners are the deleted objects that the pods descend from, and those that scale in or roll out.
	Owners []ownership.Ref `json:"owners,omitempty"`
	// Recreated are the successors of Owners that have released the members of their time.
	Recreated []types.UID          `json:"recreated,omitempty"`
	Pods      map[types.UID]Member `json:"pods,omitempty"`
	Tally     Tally                `json:"tally,omitzero"`
	// Stage is the stage that a deletion is in, and Reached the furthest begun, both from 1.
	Stage   int `json:"stage,omitempty"`
	Reached int `json:"reached,omitempty"`
	// Waiting is set while that stage waits for finalizers, and Waited is the last whose wait is over.
	Waiting bool `json:"waiting,omitempty"`
	Waited  int  `json:"waited,omitempty"`
	// Outcome is how the teardown would end if nothing else fell short. Empty is CompletedOutcome.
	Outcome Outcome `json:"outcome,omitempty"`
	// Lost is set once someone else has deleted a member first, and Disordered once the order cannot be kept.
	Lost       bool `json:"lost,omitempty"`
	Disordered bool `json:"disordered,omitempty"`
	// Followers are pods that should go before a member, but descend from it.
	Followers []types.UID `json:"followers,omitempty"`

	// Round counts the times that the pods have been probed together.
	Round int              `json:"round,omitempty"`
	Once  map[OnceKey]Once `json:"once,omitempty"`

	// Via is for a foreground owner: the descendants that have had dependents, which
	// still lead to those after they are gone themselves.
	Via []types.UID `json:"via,omitempty"`
}

// Claim keeps other replicas from running a group's steps. It runs out unless its replica renews it.
type Claim struct {
	Replica string    `json:"replica"`
	Until   time.Time `json:"until"`
}

// bars reports whether the claim keeps a replica from the group's steps. No claim bars a command.
func (c Claim) bars(replica string, now time.Time) bool {
	return replica != "" && c.Replica != replica && now.Before(c.Until)
}

// Tally counts the members that are gone and have left the record, so that a busy group's does not grow.
type Tally struct {
	Gone      int `json:"gone,omitempty"`
	Missed    int `json:"missed,omitempty"`
	Undrained int `json:"undrained,omitempty"`
}

func (t *Tally) add(m Member) {
	t.Gone++
	if m.Ending == MissedEnding {
		t.Missed++
	}
	if m.Ending == UndrainedEnding {
		t.Undrained++
	}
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

func (o Outcome) cutShort() bool { return o == TimedOutOutcome || o == ReleasedOutcome }

// fallShort keeps the first timeout or release, which says more than IncompleteOutcome does.
func (r *Record) fallShort(outcome Outcome) {
	if !r.Outcome.cutShort() {
		r.Outcome = outcome
	}
}

// Deadline is when the last of the members' timeouts ends.
func (r *Record) Deadline() time.Time {
	return later(cmp.Or(r.LastJoined, r.Started).Add(r.Rule.Timeout.Duration), r.Extended)
}

// Title names the teardown in a sentence.
func (r *Record) Title() string { return r.titleFor(r.Reason, r.Subject) }

func (r *Record) titleFor(reason config.Reason, subject ownership.Ref) string {
	rule := "rule " + r.Rule.Name
	if r.Group != "" {
		rule += " (" + r.Rule.GroupBy + "=" + r.Group + ")"
	}
	switch {
	case reason == config.ReasonEviction:
		return "eviction under " + rule
	case reason != config.ReasonDelete:
		return string(reason) + " of " + subject.String()
	case r.Key.isRule():
		return rule
	default:
		return subject.String()
	}
}

func (r *Record) noun() string { return Summary{Reason: r.Reason, Title: r.Title()}.Noun() }

// covers reports whether labels match this teardown's rule and group. An earlier rule may match them too.
func (r *Record) covers(labels map[string]string) bool {
	return r.Key.isRule() && r.Rule.Selector.Matches(labels) && labels[r.Rule.GroupBy] == r.Group
}

// AddsTo reports whether the record has to be written over the stored one. What the
// cluster itself shows is no cause, so a batch of pods without steps costs no write.
func (r *Record) AddsTo(stored *Record) bool {
	for uid, member := range r.Pods {
		if was, known := stored.Pods[uid]; !known || member.addsTo(was) {
			return true
		}
	}
	for uid, was := range stored.Pods {
		if _, kept := r.Pods[uid]; !kept && was.Requested() {
			return true
		}
	}
	ours, theirs := *r, *stored
	ours.Pods, ours.Tally, theirs.Pods, theirs.Tally = nil, Tally{}, nil, Tally{}
	return !reflect.DeepEqual(ours, theirs)
}

func (r *Record) clone() Record {
	c := *r
	c.Owners, c.Via, c.Followers = slices.Clone(r.Owners), slices.Clone(r.Via), slices.Clone(r.Followers)
	c.OwnersGone, c.Recreated, c.Once = slices.Clone(r.OwnersGone), slices.Clone(r.Recreated), maps.Clone(r.Once)
	c.Pods = make(map[types.UID]Member, len(r.Pods))
	maps.Copy(c.Pods, r.Pods)
	return c
}

func union[T comparable](ours []T, theirs ...T) []T {
	for _, item := range theirs {
		if !slices.Contains(ours, item) {
			ours = append(ours, item)
		}
	}
	return ours
}
