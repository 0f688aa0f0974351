package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/internal/doom"
	"teardown/internal/plan"
)

// promptDeletes is how many deletes of one call skip the bulk lane.
const promptDeletes = 2 * parallelRequests

// ErrStale means that the cluster has moved on since the snapshot, and nothing was changed.
var ErrStale = errors.New("the object changed since it was read")

// Delete performs a plan's deletes, starting them in order for as long as proceed
// says so. It returns an error or nil for each one that it started.
func (v *View) Delete(ctx context.Context, graph *doom.Graph, deletes []plan.Delete, proceed func() bool) []error {
	facts := v.client.witness(ctx, v.namespace, graph)
	errs := make([]error, len(deletes))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	started := 0
	for i, d := range deletes {
		if i >= parallelRequests && !proceed() {
			break
		}
		started++
		lane := ctx
		if i >= promptDeletes {
			lane = Bulk(ctx)
		}
		group.Go(func() error {
			if errs[i] = v.client.delete(lane, facts, d); errs[i] == nil {
				v.noteDeleted(d)
			}
			return nil
		})
	}
	_ = group.Wait()
	return errs[:started]
}

// delete is the only place where a tenant's object is deleted. It takes no plan's
// word: it applies the rule again, and its preconditions make the API server refuse
// if the object is not exactly the one that was judged.
func (c *Client) delete(ctx context.Context, facts *witness, d plan.Delete) error {
	o := d.Object
	// The one exception: its user has deleted it, and only our finalizer keeps it.
	again := o.WaitsOnlyForUs() && d.Propagation == metav1.DeletePropagationForeground
	if !again && !doom.Doomed(facts, o) {
		return fmt.Errorf("%s is no longer known to be doomed: %w", o, ErrStale)
	}
	resource, err := c.Catalog.Exact(o.GroupVersionKind())
	if err != nil {
		return err
	}
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion},
		PropagationPolicy: &d.Propagation,
	}
	if seconds, set := d.Grace.Seconds(); set {
		options.GracePeriodSeconds = &seconds
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return writeError(c.metadataOf(resource, facts.namespace).Delete(ctx, o.Name, options))
}

func writeError(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: %w", ErrStale, err)
	}
	return err
}

// IsRefusal tells an answer of "no", from RBAC or admission, from a failure to answer.
func IsRefusal(err error) bool {
	var status apierrors.APIStatus
	if errors.Is(err, ErrStale) || !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError &&
		code != http.StatusTooManyRequests && code != http.StatusUnauthorized && code != http.StatusRequestTimeout
}

// noteDeleted puts a delete's effect in the view ahead of the watch, so that the
// next plan can go a level further down, and does not delete the object twice.
func (v *View) noteDeleted(d plan.Delete) {
	after := d.Object.AfterDelete(time.Now(), d.Grace, d.Propagation)
	if after == nil {
		v.mu.Lock()
		v.deleted[d.Object.UID] = true
		v.mu.Unlock()
	}
	v.noteWrite(d.Object, after)
}

func (v *View) noteWrite(before, after *doom.Object) {
	if f := v.feeds[before.GroupKind()]; f != nil {
		f.replace(before, after)
	}
}
