package state

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/planner"
)

// recordV1 is a teardown of format version 1, which had a record for each reason. The fields that it does not name are unchanged.
type recordV1 struct {
	planner.Record
	Pods map[types.UID]memberV1 `json:"pods"`
	Cut  planner.Outcome        `json:"cut"`
}

type memberV1 struct {
	planner.Member
	Turn      int       `json:"turn"`
	Begun     bool      `json:"begun"`
	Skipped   bool      `json:"skipped"`
	Drained   bool      `json:"drained"`
	Undrained bool      `json:"undrained"`
	TimedOut  bool      `json:"timedOut"`
	Missed    bool      `json:"missed"`
	DueAt     time.Time `json:"dueAt"`
	Abandoned bool      `json:"abandoned"`
}

// migrateV1 reads the teardown of an entry of version 1.
func migrateV1(data []byte) (*planner.Record, error) {
	var entry struct {
		Teardown recordV1 `json:"teardown"`
	}
	if err := json.Unmarshal(data, &entry); err != nil {
		return nil, err
	}
	old := &entry.Teardown
	r := old.Record
	switch {
	case r.Rule.Name != "":
		r.Key = planner.RuleKey(&r.Rule, r.Group)
	case r.Reason != "" && len(r.Owners) > 0:
		r.Key = planner.OwnerKey(r.Owners[0].UID)
	}
	r.Stored, r.Reason, r.Outcome = true, cmp.Or(r.Reason, config.ReasonDelete), old.outcome()
	r.Pods, r.Once = make(map[types.UID]planner.Member, len(old.Pods)), nil
	for uid, member := range old.Pods {
		r.Pods[uid] = member.migrate(&r, old.Cut)
	}
	for key, once := range old.Once {
		if r.Once == nil {
			r.Once = map[planner.OnceKey]planner.Once{}
		}
		once.Missed = once.GivenUp
		r.Once[onceKeyV2(&r, string(key))] = once
	}
	return &r, nil
}

func (old *recordV1) outcome() planner.Outcome {
	var outcome planner.Outcome
	if old.Lost || old.Disordered {
		outcome = planner.IncompleteOutcome
	}
	for _, member := range old.Pods {
		if member.TimedOut {
			return cmp.Or(old.Cut, planner.TimedOutOutcome)
		}
		if member.Undrained || member.Abandoned {
			outcome = planner.IncompleteOutcome
		}
	}
	return cmp.Or(old.Cut, outcome)
}

func (old memberV1) migrate(r *planner.Record, cut planner.Outcome) planner.Member {
	m, steps := old.Member, stepsV1(r, old.Stage)
	m.Reason, m.Batch, m.Phase, m.Ending, m.Stopped = r.Reason, old.Turn, planner.Waiting, old.ending(cut), old.DueAt
	if m.Requested() {
		m.Request.Reason = r.Reason
	}
	// Begun alone, in a deletion, meant that the pod had run a once step for its stage.
	if (old.Begun && m.Requested()) || old.Step > 0 || !old.StepBegan.IsZero() || !old.DueAt.IsZero() || old.Drained || old.Undrained {
		m.Phase, m.Began = planner.Draining, cmp.Or(old.StepBegan, old.Joined, r.Started)
	}
	if m.Done, m.Step = append([]int(nil), steps[:min(old.Step, len(steps))]...), 0; old.Step < len(steps) && !old.StepBegan.IsZero() {
		m.Step = steps[old.Step]
	} else {
		m.StepBegan = time.Time{}
	}
	if m.Ending != "" || !old.DueAt.IsZero() {
		m.Phase = planner.Stopping
	} else if old.Skipped {
		m.Ending = planner.UndrainedEnding
	}
	return m
}

func (old memberV1) ending(cut planner.Outcome) planner.Ending {
	switch {
	case old.Abandoned:
		return planner.LeftBehindEnding
	case old.Missed:
		return planner.MissedEnding
	case old.TimedOut || cut == planner.TimedOutOutcome:
		return planner.TimedOutEnding
	case cut == planner.ReleasedOutcome:
		return planner.ReleasedEnding
	case old.Undrained:
		return planner.UndrainedEnding
	case old.Drained:
		return planner.DrainedEnding
	default:
		return ""
	}
}

// stepsV1 lists the indexes of a stage's steps for the record's reason. Version 1 counted only those.
func stepsV1(r *planner.Record, stage int) (indexes []int) {
	if stage >= len(r.Rule.Stages) {
		return nil
	}
	for i, step := range r.Rule.Stages[stage].Steps {
		if step.RunsFor(r.Reason) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func onceKeyV2(r *planner.Record, key string) planner.OnceKey {
	for i, stage := range r.Rule.Stages {
		for position, index := range stepsV1(r, i) {
			if key == stage.Name+"/"+strconv.Itoa(position) {
				return planner.NewOnceKey(stage, index, r.Reason)
			}
		}
	}
	return planner.OnceKey(key)
}

// absorb adds a migrated record to the records. Those of one group become one.
func absorb(records []planner.Record, migrated *planner.Record) []planner.Record {
	i := slices.IndexFunc(records, func(r planner.Record) bool { return r.Key == migrated.Key })
	if i < 0 {
		return append(records, *migrated)
	}
	r, other := records[i], *migrated
	if other.Reason.StrongerThan(r.Reason) {
		r, other = other, r
	}
	pods, sameStages := map[types.UID]planner.Member{}, reflect.DeepEqual(r.Rule.Stages, other.Rule.Stages)
	for uid, member := range other.Pods {
		member.Joined = cmp.Or(member.Joined, other.Started)
		if !sameStages {
			// Steps are counted by the rule, and may be repeated.
			member.Stage, member.Done, member.StepBegan = min(member.Stage, len(r.Rule.Stages)-1), nil, time.Time{}
		}
		if pods[uid] = member; member.Joined.After(r.LastJoined) && member.Joined.After(r.Started) {
			r.LastJoined = member.Joined
		}
	}
	for uid, member := range r.Pods {
		if pods[uid].Began.IsZero() || !member.Began.IsZero() {
			pods[uid] = member
		}
	}
	r.Pods, r.Owners, r.Once = pods, slices.Concat(r.Owners, other.Owners), mergeOnce(r.Once, other.Once, sameStages)
	records[i] = r
	return records
}

func mergeOnce(ours, theirs map[planner.OnceKey]planner.Once, sameStages bool) map[planner.OnceKey]planner.Once {
	if !sameStages || len(theirs) == 0 {
		return ours
	}
	merged := maps.Clone(theirs)
	maps.Copy(merged, ours)
	return merged
}
