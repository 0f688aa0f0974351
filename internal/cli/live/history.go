package live

import (
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
)

// History is what the function's Events tell of the latest run of each teardown.
type History map[planner.TeardownKey]*Run

// Run is one run of a teardown.
type Run struct {
	Subject           ownership.Ref
	Started, Deadline time.Time
	Finished          bool
	Warnings          []string
	// Holds has the pods that have been held, and not spared since.
	Holds map[types.UID]Hold
}

// Hold is what was last told of a held pod.
type Hold struct {
	Since time.Time
	// Step counts from 1 to Steps. It is 0 until the pod's drain begins.
	Step, Steps int
	Drained     bool
}

// atStep reads the end of a Held Event.
var atStep = regexp.MustCompile(`It now waits for (?:step (\d+) of (\d+) of its drain|its drain hook)\.$`)

// historyOf takes the Events in order.
func historyOf(events []corev1.Event) History {
	history := History{}
	for i := range events {
		e := &events[i]
		key := planner.TeardownKey(e.Annotations[report.KeyAnnotation])
		started, startedErr := time.Parse(time.RFC3339Nano, e.Annotations[report.StartedAnnotation])
		deadline, deadlineErr := time.Parse(time.RFC3339Nano, e.Annotations[report.DeadlineAnnotation])
		if startedErr != nil || deadlineErr != nil {
			continue
		}
		if history[key] == nil || history[key].Started.Before(started) {
			history[key] = &Run{Started: started, Holds: map[types.UID]Hold{}}
		}
		if run := history[key]; run.Started.Equal(started) {
			run.Deadline = deadline
			run.note(e)
		}
	}
	return history
}

func (r *Run) note(e *corev1.Event) {
	switch about := e.InvolvedObject; planner.Reason(e.Reason) {
	case planner.TeardownStarted, planner.WouldTearDown:
		r.Subject = ownership.Ref{APIVersion: about.APIVersion, Kind: about.Kind, Name: about.Name, UID: about.UID}
	case planner.TeardownFinished:
		r.Finished = true
	case planner.Held:
		hold := Hold{Since: e.EventTime.Time, Drained: r.Holds[about.UID].Drained}
		if found := atStep.FindStringSubmatch(e.Message); found != nil {
			step, _ := strconv.Atoi(found[1]) // a lone hook has no number
			steps, _ := strconv.Atoi(found[2])
			hold.Step, hold.Steps = max(step, 1), max(steps, 1)
		}
		r.Holds[about.UID] = hold
	case planner.Drained:
		r.Holds[about.UID] = Hold{Since: r.Holds[about.UID].Since, Drained: true}
	case planner.PodSpared:
		delete(r.Holds, about.UID)
	default:
	}
	if e.Type == corev1.EventTypeWarning {
		r.Warnings = append(r.Warnings, e.Message)
	}
}
