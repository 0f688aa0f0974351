package trial

import (
	"fmt"
	"strings"

	"teardown/internal/cli/doctor"
	"teardown/internal/cli/term"
)

// Observation is what one check of a probe or a step gave in some pods.
type Observation struct {
	Place   string       `json:"place"`
	Pods    []string     `json:"pods,omitempty"`
	Verdict doctor.Grade `json:"verdict"`
	Message string       `json:"message"`
	// Yes is set for a question that got that answer.
	Yes bool `json:"yes,omitempty"`
}

func findf(verdict doctor.Grade, format string, args ...any) Observation {
	return Observation{Verdict: verdict, Message: fmt.Sprintf(format, args...)}
}

// preferPlace ends the place of a rule's prefer.
const preferPlace = ", prefer"

// Idle names the pods that have said yes to their rule's prefer.
func Idle(findings []Observation) map[string]bool {
	idle := map[string]bool{}
	for _, f := range findings {
		for _, pod := range f.Pods {
			if f.Yes && strings.HasSuffix(f.Place, preferPlace) {
				idle[pod] = true
			}
		}
	}
	return idle
}

// Text is the findings for people.
func Text(findings []Observation) (lines []string) {
	if len(findings) == 0 {
		return []string{"", "There is no probe or step to try in these pods."}
	}
	var rows [][]string
	for i, f := range findings {
		if rows = append(rows, []string{string(f.Verdict), strings.Join(f.Pods, ", "), f.Message}); i+1 == len(findings) || findings[i+1].Place != f.Place {
			lines, rows = append(append(lines, "", "Tried: "+f.Place), term.Table("  ", rows)...), nil
		}
	}
	return append(lines, "", "Note: The pods were reached with your rights, by port-forward and exec. NetworkPolicies and the function's right to run commands "+
		"are judged from their objects alone, and draw a warning. A server that listens only on localhost passes here, although the function cannot reach it.")
}
