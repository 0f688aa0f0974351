package main

import (
	"cmp"
	"slices"
	"strings"

	"teardown/internal/cli/status"
	"teardown/internal/planner"
)

const outcomeHelp = `The exit code tells the outcome: 0 completed, 3 incomplete (such as a pod that went
undrained or outstayed its grace), 4 timed out, 5 released, 6 unknown (the function has
not reported within 30 seconds, or you may not list its Events). Of several, the lowest
other than 0 is given.`

// outcomeCodes are the exit codes of delete and wait.
var outcomeCodes = map[planner.Outcome]int{
	planner.IncompleteOutcome: 3,
	planner.TimedOutOutcome:   4,
	planner.ReleasedOutcome:   5,
}

// exitUnknown is also for an outcome that this version does not know.
const exitUnknown = 6

// outcomeError has the teardowns that did not complete.
type outcomeError []status.Conclusion

func judge(conclusions []status.Conclusion) error {
	short := slices.DeleteFunc(conclusions, func(e status.Conclusion) bool { return e.Outcome == planner.CompletedOutcome })
	if len(short) == 0 {
		return nil
	}
	return outcomeError(short)
}

func (e outcomeError) Error() string {
	messages := make([]string, len(e))
	for i, conclusion := range e {
		messages[i] = conclusion.Message
	}
	return strings.Join(messages, "\n")
}

// exitCode is the lowest of its teardowns'.
func (e outcomeError) exitCode() int {
	code := exitUnknown
	for _, conclusion := range e {
		code = min(code, cmp.Or(outcomeCodes[conclusion.Outcome], exitUnknown))
	}
	return code
}
