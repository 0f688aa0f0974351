package planner

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// Caller is who has asked the gate.
type Caller string

// The callers.
const (
	// ByCollector is the garbage collector, or the namespace controller.
	ByCollector Caller = "collector"
	// ByController is the StatefulSet controller or the ReplicaSet controller.
	ByController Caller = "controller"
	// ByEviction is any client of the Eviction API.
	ByEviction Caller = "eviction"
)

// Request is a delete or an eviction that the API server would have carried out but
// for the gate. It is the second proof that a pod is going. Its JSON is a stored format.
type Request struct {
	// UID is that of the object that is asked for.
	UID types.UID `json:"-"`
	By  Caller    `json:"by"`
	At  time.Time `json:"at"`
	// Grace and Propagation are the caller's.
	Grace       config.Grace               `json:"grace,omitzero"`
	Propagation metav1.DeletionPropagation `json:"propagation,omitempty"`
	// Reason is set in a member's request: why the pod had to go when it joined.
	Reason config.Reason `json:"reason,omitempty"`
	// Owners are those that the garbage collector found to have let go.
	Owners []ownership.Ref `json:"-"`
	// ResourceVersion is the pod's when a controller or an evictor asked. Input.Graph must be no older.
	ResourceVersion string `json:"-"`
	// DryRun is set for a controller's request that only wants to know the answer. It proves nothing.
	DryRun bool `json:"-"`
}

// RequestID is the same for all the requests that one answer serves.
type RequestID struct {
	UID types.UID
	By  Caller
}

// ID returns the key of the request's answer.
func (r Request) ID() RequestID { return RequestID{UID: r.UID, By: r.By} }

// DryRunResult is what the API server made of a dry run. The zero value is a pass.
type DryRunResult struct {
	// Refusal is the API server's own text.
	Refusal string
	// ByBudget is set if a PodDisruptionBudget refused.
	ByBudget bool
}

// presume returns the graph as the garbage collector sees it. Its request for a pod shows
// that an owner which we cannot read has let go, and so that the owner's other pods will follow.
// That sets their order. Each is still deleted only on a request of its own.
func presume(in Input) *ownership.Graph {
	var gone []ownership.Ref
	for i := range in.Records {
		gone = append(gone, in.Records[i].OwnersGone...)
	}
	for _, request := range in.Requests {
		if o := in.Graph.Object(request.UID); o != nil && o.IsPod() {
			gone = append(gone, request.Owners...)
		}
	}
	return in.Graph.PresumeGone(gone)
}

// dryRun tells whether all else would have let a request through, or else asks to be told.
func (p *planning) dryRun(o *ownership.Object, request Request) (result DryRunResult, known bool) {
	result, known = p.DryRunResults[o.UID]
	switch {
	case !known && !slices.ContainsFunc(p.DryRuns, func(d Delete) bool { return d.Object == o }):
		p.DryRuns = append(p.DryRuns, request.delete("", o, config.Grace{}))
	case result.Refusal != "" && !result.ByBudget:
		p.emit(nil, DeleteRefused, o.Ref, fmt.Sprintf("Pod %s is not drained, and is left to Kubernetes, because teardown could not stop it afterwards: %s", o.Name, result.Refusal))
	}
	return result, known
}

// delete carries out the request, with the stage's grace if it has one.
func (r Request) delete(key TeardownKey, o *ownership.Object, grace config.Grace) Delete {
	if _, set := grace.Seconds(); !set {
		grace = r.Grace
	}
	return Delete{Object: o, Grace: grace, Propagation: r.Propagation, Teardown: key, RequestedBy: r.By}
}
