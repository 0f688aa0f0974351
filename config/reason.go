package config

import "fmt"

// Reason is why a pod is being stopped.
type Reason string

// The reasons.
const (
	// ReasonDelete is the deletion of the pod's owner or namespace.
	ReasonDelete   Reason = "delete"
	ReasonScaleIn  Reason = "scale-in"
	ReasonRollout  Reason = "rollout"
	ReasonEviction Reason = "eviction"
)

// Reasons lists the reasons.
func Reasons() []Reason { return []Reason{ReasonDelete, ReasonScaleIn, ReasonRollout, ReasonEviction} }

// reasonSynonyms are words that mean a reason but are spelt too differently for oneOf to suggest it.
var reasonSynonyms = map[string]Reason{
	"deletion": ReasonDelete, "uninstall": ReasonDelete, "teardown": ReasonDelete,
	"scale": ReasonScaleIn, "scaledown": ReasonScaleIn, "downscale": ReasonScaleIn, "shrink": ReasonScaleIn,
	"update": ReasonRollout, "upgrade": ReasonRollout, "restart": ReasonRollout, "rollingupdate": ReasonRollout,
	"evict": ReasonEviction, "drain": ReasonEviction, "nodedrain": ReasonEviction,
}

// ParseReason reads one reason.
func ParseReason(text string) (Reason, error) {
	if meant, ok := reasonSynonyms[fold(text)]; ok {
		return "", fmt.Errorf("unknown reason %s; did you mean %q?", quote(text), meant)
	}
	return oneOf(text, "reason", Reasons()...)
}
