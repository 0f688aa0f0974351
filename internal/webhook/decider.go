// Package webhook is the gate's transport: TLS, the certificate, the secret path and the
// AdmissionReview. What is held is a Decider's business.
package webhook

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/internal/ownership"
)

// Attempt is a delete or an eviction that the API server is about to carry out.
type Attempt struct {
	Namespace, Name, User string
	// Eviction is false for a delete.
	Eviction bool
	// Object is what is being deleted. It is nil for an eviction, whose request names the pod only.
	Object *ownership.Object
	// Options are the delete's options, or the eviction's deleteOptions.
	Options metav1.DeleteOptions
	// DryRun is set whether it was asked for in the query or in the body.
	DryRun bool
	// Released is set for an eviction that asks not to be held.
	Released bool
	// Trusted is set if the request came on the secret path, and not from a tenant's pod. Anyone may have written the others.
	Trusted bool
}

// Answer refuses an Attempt with an HTTP status; 429 holds it. The zero Answer lets it through.
type Answer struct {
	Code int32
	// Accepted says yes to an eviction, but turns it into a dry run: whoever accepts it has
	// to stop the pod. It counts only without a Code.
	Accepted bool
	// Message is the cause of a refusal, or the warning that comes with a yes.
	Message string
}

// Decider is called concurrently, while the API server and its client wait.
type Decider interface {
	Decide(context.Context, Attempt) Answer
}
