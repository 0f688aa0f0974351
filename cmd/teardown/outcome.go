package main

import (
	"cmp"
	"errors"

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

// outcomeError tells of the teardowns that did not complete.
type outcomeError struct {
	error
	code int
}

// judge gives the lowest of the codes.
func judge(conclusions ...status.Conclusion) error {
	short := outcomeError{code: exitUnknown}
	for _, conclusion := range conclusions {
		if conclusion.Outcome != planner.CompletedOutcome {
			short.error = errors.Join(short.error, errors.New(conclusion.Message))
			short.code = min(short.code, cmp.Or(outcomeCodes[conclusion.Outcome], exitUnknown))
		}
	}
	if short.error == nil {
		return nil
	}
	return short
}
