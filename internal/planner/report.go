package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// maxHeldEvents bounds the Held events of one teardown in one reconcile. The pods
// further back in the line get theirs as they move up.
const maxHeldEvents = 200

// report tells people of one group.
type report struct{ *group }

func (r report) tell(reason Reason, about ownership.Ref, format string, args ...any) {
	r.p.emit(r.summary(), reason, about, fmt.Sprintf(format, args...))
}

func (r report) tellOf(pod *pod, reason Reason, message string) {
	r.p.Events = append(r.p.Events, Event{Reason: reason, Object: pod.object.Ref, Message: message, Teardown: r.summary(), Pod: new(pod.status())})
}

// changes tells of the difference between the record as it was and as it is.
func (r report) changes() {
	was := cmp.Or(r.was, &Record{})
	switch {
	case was.Reason == r.Reason:
	case r.Reason == config.ReasonDelete:
		r.tell(TeardownStarted, r.Subject, "Tearing down %s: %s. The timeout ends at %s.", r.Title(), r.describe(), clock(r.Deadline()))
	default:
		r.tell(TeardownStarted, r.Subject, "Draining pods for the %s. Each has %v.", r.noun(), r.Rule.Timeout.Duration)
	}
	if r.revised {
		r.tell(RuleRevised, r.Subject, "The %s goes on with revision %d of rule %s. Its timeout ends at %s.", r.noun(), r.Rule.Revision, r.Rule.Name, clock(r.Deadline()))
		r.stages(0)
	} else {
		r.stages(was.Stage)
	}
	var ended []*pod
	for _, pod := range r.pods {
		before, known := was.Pods[pod.uid()]
		if asked := pod.Choice.Asked; pod.begun() && !before.begun() && asked.Name != "" && asked.UID != pod.uid() {
			r.tell(PodPreferred, pod.object.Ref, "Pod %s is idle, and goes in place of pod %s, which its ReplicaSet would have stopped.", pod.object.Name, asked.Name)
		}
		if (known || (pod.fresh && !pod.inherited())) && pod.Phase == Stopping && (before.Phase != Stopping || before.Ending != pod.Ending) {
			ended = append(ended, pod)
		}
	}
	r.cutShort(ended, TimedOutEnding, TimedOut)
	r.cutShort(ended, ReleasedEnding, Released)
	for _, pod := range ended {
		r.ending(pod)
	}
	if r.Outcome.cutShort() && !was.Outcome.cutShort() && len(ended) == 0 && len(r.serviceObjects()) > 0 {
		r.tell(map[Outcome]Reason{TimedOutOutcome: TimedOut, ReleasedOutcome: Released}[r.Outcome], r.Subject,
			"The %s is cut short (%s). What is left goes at once: %s.", r.noun(), r.Outcome, nameSome(r.serviceObjects()))
	}
	if r.Lost && !was.Lost {
		r.tell(LostRace, r.Subject, "The %s lost the race for %s: someone else deleted first. If that was the garbage collector, the gate is missing or was open; `teardown doctor` tells.",
			r.noun(), nameSome(objectsOf(ended, func(pod *pod) bool { return pod.Ending == MissedEnding && pod.cause != "" })))
	}
}

// stages tells of the end of one stage and the start of another. They count from 1, and 0 is none.
func (r report) stages(was int) {
	left := rounded(r.Deadline().Sub(r.p.Now))
	if was > 0 && (r.Stage == 0 || r.Stage > was) {
		r.tell(StageCompleted, r.Subject, "Stage %s of %s completed, with %v of the timeout left.", r.Rule.Stage(was-1).Name, r.Title(), left)
	}
	if r.Stage > 0 && r.Stage != was {
		next := r.Rule.Stage(r.Stage - 1)
		r.tell(StageStarted, r.Subject, "Stage %s of %s starts, with %v of the timeout left: %s.", next.Name, r.Title(), left, DescribeStage(next))
	}
}

func (r report) ending(pod *pod) {
	o := pod.object
	switch {
	case pod.Ending == DrainedEnding:
		r.tellOf(pod, Drained, "Pod "+o.Name+" has drained.")
	case pod.Ending == UndrainedEnding || (pod.Ending == TimedOutEnding && pod.undrained):
		r.tell(HookFailed, o.Ref, "Pod %s is deleted without having drained: %s.", o.Name, cmp.Or(pod.cause, "an earlier step was given up"))
	case pod.Ending == MissedEnding:
		r.tell(AlreadyTerminating, o.Ref, "Pod %s was already terminating, with a grace of %v, when the %s reached it.%s%s",
			o.Name, time.Duration(o.Grace)*time.Second, pod.noun(), pod.cause, pod.reaperAdvice())
	case pod.Ending == LeftBehindEnding:
		r.tell(LeftBehind, o.Ref, "Pod %s could not be stopped for the %s, and is left to Kubernetes. Its drain may have taken it out of service; if so, delete it.", o.Name, pod.noun())
	}
}

func (pod *pod) reaperAdvice() string {
	switch {
	case !pod.graceTooLong():
		return ""
	case pod.g.p.Reaper:
		return " Its deadline is moved forward for the reaper."
	default:
		return " No API call can shorten a grace that has begun; the optional reaper can (chart value reaper.enabled)."
	}
}

// cutShort has one Event for all the pods whose wait has ended in the same way.
func (r report) cutShort(ended []*pod, ending Ending, reason Reason) {
	matches := func(pod *pod) bool { return pod.Ending == ending }
	i := slices.IndexFunc(ended, matches)
	if i < 0 {
		return
	}
	how, others := "with its own grace", ""
	if seconds, set := ended[i].grace.Seconds(); set {
		how = fmt.Sprintf("with a grace of %ds", seconds)
	}
	if slices.ContainsFunc(r.pods, func(pod *pod) bool { return pod.Phase == Waiting || pod.Phase == Draining }) {
		others = " The other pods keep their time."
	}
	r.tell(reason, r.Subject, "The %s is cut short: %s. Each of these goes at once, %s: %s.%s", r.noun(), ended[i].cause, how, nameSome(objectsOf(ended, matches)), others)
}

// holds tells what is true now: why each waiting pod is still there, since it shows as Running.
func (r report) holds() {
	held := slices.DeleteFunc(slices.Clone(r.pods), func(pod *pod) bool {
		// Another pod may yet go in the place of one that awaits the answers.
		return (pod.state() != PodHeld && pod.state() != PodDraining) || pod.waitsFor == awaitsAnswers
	})
	if len(held) == 0 {
		return
	}
	described := map[int]string{}
	for _, pod := range held[:min(len(held), maxHeldEvents)] {
		if described[pod.Stage] == "" {
			described[pod.Stage] = DescribeStage(pod.stage())
		}
		message := pod.whyHeld(described[pod.Stage]) + " It now waits for " + pod.awaits()
		if pod.Failure != "" {
			message += ", which last failed: " + pod.Failure
		}
		r.tellOf(pod, Held, message+".")
	}
	if !r.p.Now.Before(r.Deadline()) {
		r.tell(TimedOut, r.Subject, "The %s is past its timeout of %v. onFailure: hold keeps the pods that have not drained until %s.", r.noun(), r.Rule.Timeout.Duration, clock(r.limit()))
	}
	for _, successor := range r.successors() {
		r.tell(SuccessorWaiting, successor.Ref, "An earlier %s was deleted, and its pods are still being torn down, until %s at the latest. "+
			"A pod of the same name can start only when the old one is gone. Set on-recreate: release to let them go at once in future.", successor, clock(r.limit()))
	}
}

func (pod *pod) whyHeld(how string) string {
	until := "It is stopped at " + clock(pod.limit) + " at the latest."
	if !pod.deleted() {
		return fmt.Sprintf("Held by the %s, to be drained first. %s", pod.noun(), until)
	}
	stage := pod.stage()
	why := "its pods go " + how
	if pod.g.Key.isRule() {
		why = fmt.Sprintf("it is in stage %s, which follows the stages before it and whose pods go %s", stage.Name, how)
	}
	if stage.Batch > 0 {
		why += fmt.Sprintf("; this one is in batch %d", pod.Batch+1)
	}
	return fmt.Sprintf("Held by the %s: %s. %s", pod.noun(), why, until)
}

// noun names what the pod itself is going for, as that follows "the".
func (pod *pod) noun() string {
	if pod.deleted() || pod.Place == nil {
		return pod.g.noun()
	}
	return pod.g.titleFor(pod.Reason, pod.Place.Workload)
}

// observed says once what would have been done.
func (r report) observed() {
	if r.was == nil {
		r.tell(WouldTearDown, r.Subject, "Would tear down %s: %s. Nothing is held or deleted in observe mode.", r.Title(), r.describe())
	}
}

func (r report) finished(left []*ownership.Object) {
	summary := r.summary()
	summary.Outcome = cmp.Or(r.Outcome, CompletedOutcome)
	message := fmt.Sprintf("The %s is over after %v (%s): %s gone", r.noun(), rounded(r.p.Now.Sub(r.Started)), summary.Outcome, countPods(r.Tally.Gone))
	if r.Tally.Missed > 0 {
		message += fmt.Sprintf(", %d already terminating", r.Tally.Missed)
	}
	if r.Tally.Undrained > 0 {
		message += fmt.Sprintf(", %d undrained", r.Tally.Undrained)
	}
	if r.Disordered {
		message += ", not in the order asked for"
	}
	if len(left) > 0 {
		slices.SortFunc(left, ownership.ByName)
		message += "; still there: " + nameSome(left)
	}
	r.p.emit(summary, TeardownFinished, r.Subject, message+".")
}
