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
	// Subject is the deleted object that Events are about.
	Subject ownership.Ref `json:"subject"`
	Started time.Time     `json:"started"`
	// LastJoined is the latest Member.Joined.
	LastJoined time.Time `json:"lastJoined,omitzero"`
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

	// Via is for a foreground owner: the descendants that have had dependents, which
	// still lead to those after they are gone themselves.
	Via []types.UID `json:"via,omitempty"`
}

// Member is a pod's place in a teardown.
type Member struct {
	Stage int `json:"stage,omitempty"`
	// Batch numbers the batches of a stage.
	Batch int `json:"turn,omitempty"`
	// Grace pins an override that came from the pod's Knative Service, which goes first.
	Grace   *config.Grace `json:"grace,omitempty"`
	Drained bool          `json:"drained,omitempty"`
	// Missed is set once the pod has been reported as deleted by someone else.
	Missed bool `json:"missed,omitempty"`
	// Joined is when the timeout of a pod that came with a later deletion began.
	Joined time.Time `json:"joined,omitzero"`
	// Undrained is set once its hook has been given up. The pod still waits its turn.
	Undrained bool `json:"undrained,omitempty"`
	// TimedOut is set when its timeout has ended before those of other members.
	TimedOut bool `json:"timedOut,omitempty"`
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
	return cmp.Or(r.LastJoined, r.Started).Add(r.Rule.Timeout.Duration)
}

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
	merged.Aborted = cmp.Or(r.Aborted, other.Aborted)
	merged.Lost, merged.Disordered = r.Lost || other.Lost, r.Disordered || other.Disordered
	merged.Reached = max(r.Reached, other.Reached)
	merged.Via, merged.Followers = union(merged.Via, other.Via), union(merged.Followers, other.Followers)
	merged.Owners = union(merged.Owners, other.Owners)
	if other.LastJoined.After(r.LastJoined) {
		merged.LastJoined = other.LastJoined
	}
	// Batches are numbered for a whole set of pods, so newcomers come only with that numbering.
	knowsMore := len(other.Pods) > len(r.Pods)
	for uid := range r.Pods {
		_, known := other.Pods[uid]
		knowsMore = knowsMore && known
	}
	for uid, theirs := range other.Pods {
		ours, known := r.Pods[uid]
		switch {
		case knowsMore:
			merged.Pods[uid] = theirs.withProgressOf(ours)
		case known:
			merged.Pods[uid] = ours.withProgressOf(theirs)
		}
	}
	return merged
}

func (m Member) withProgressOf(other Member) Member {
	m.Drained, m.Missed, m.TimedOut = m.Drained || other.Drained, m.Missed || other.Missed, m.TimedOut || other.TimedOut
	m.Undrained = (m.Undrained || other.Undrained) && !m.Drained
	return m
}

func union[T comparable](ours, theirs []T) []T {
	for _, item := range theirs {
		if !slices.Contains(ours, item) {
			ours = append(ours, item)
		}
	}
	return ours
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
	c.Pods = make(map[types.UID]Member, len(r.Pods))
	maps.Copy(c.Pods, r.Pods)
	return c
}
