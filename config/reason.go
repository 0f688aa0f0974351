package config

import (
	"fmt"
	"slices"
)

// Reason is why a pod is being stopped.
type Reason string

// The reasons.
const (
	// ReasonDelete is the deletion of the pod's owner or namespace.
	ReasonDelete  Reason = "delete"
	ReasonScaleIn Reason = "scale-in"
	// ReasonScaleToZero is that of a StatefulSet's pods while its replicas is 0. People pause a database that way.
	ReasonScaleToZero Reason = "scale-to-zero"
	ReasonRollout     Reason = "rollout"
	ReasonEviction    Reason = "eviction"
)

// Reasons lists the reasons, the strongest first.
func Reasons() []Reason {
	return []Reason{ReasonDelete, ReasonScaleIn, ReasonScaleToZero, ReasonRollout, ReasonEviction}
}

// StrongerThan reports whether the reason picks a pod's steps when both are true. Any reason is stronger than none.
func (r Reason) StrongerThan(other Reason) bool {
	return r != "" && r != other && (other == "" || slices.Index(Reasons(), r) < slices.Index(Reasons(), other))
}

// reasonSynonyms are words that mean a reason but are spelt too differently for oneOf to suggest it.
var reasonSynonyms = map[string]Reason{
	"deletion": ReasonDelete, "uninstall": ReasonDelete, "teardown": ReasonDelete,
	"scale": ReasonScaleIn, "scaledown": ReasonScaleIn, "downscale": ReasonScaleIn, "shrink": ReasonScaleIn,
	"update": ReasonRollout, "upgrade": ReasonRollout, "restart": ReasonRollout, "rollingupdate": ReasonRollout,
	"pause": ReasonScaleToZero, "zero": ReasonScaleToZero,
	"evict": ReasonEviction, "drain": ReasonEviction, "nodedrain": ReasonEviction,
}

// ParseReason reads one reason.
func ParseReason(text string) (Reason, error) {
	if meant, ok := reasonSynonyms[fold(text)]; ok {
		return "", fmt.Errorf("unknown reason %s; did you mean %q?", quote(text), meant)
	}
	return oneOf(text, "reason", Reasons()...)
}
