package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// promptDeletes is how many deletes of one call may go at normal priority. A teardown
// with more gets none of them, or each of its reconciles would eat into the others' share.
const promptDeletes = 2 * parallelRequests

const acceptMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"

// ErrStale means that the cluster has moved on since the snapshot, and nothing was changed.
var ErrStale = errors.New("the object changed since it was read")

// Delete performs a plan's deletes, starting them in order for as long as proceed
// says so. It returns an error or nil for each one that it started.
func (c *Cache) Delete(ctx context.Context, graph *ownership.Graph, deletes []planner.Delete, proceed func() bool) []error {
	facts := c.client.liveReader(ctx, c.namespace, graph)
	errs := make([]error, len(deletes))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	sizes := map[planner.TeardownKey]int{}
	for _, d := range deletes {
		sizes[d.Teardown]++
	}
	started := 0
	for i, d := range deletes {
		if i >= parallelRequests && !proceed() {
			break
		}
		started++
		priority := ctx
		if i >= promptDeletes || sizes[d.Teardown] > promptDeletes {
			priority = LowPriority(ctx)
		}
		group.Go(func() error {
			var removed bool
			if removed, errs[i] = c.client.delete(priority, facts, d); errs[i] == nil {
				c.noteDeleted(d, removed)
			}
			return nil
		})
	}
	_ = group.Wait()
	return errs[:started]
}

// delete is the only place where a tenant's object is deleted. It takes no plan's
// word: it applies the rule again, and its preconditions make the API server refuse
// if the object is not exactly the one that was judged. It reports whether the
// server answered that it has removed that object.
func (c *Client) delete(ctx context.Context, facts *liveReader, d planner.Delete) (removed bool, err error) {
	o := d.Object
	if !ownership.Eligible(facts, o) {
		return false, fmt.Errorf("%s is no longer known to be eligible for deletion: %w", o, ErrStale)
	}
	resource, err := c.RESTMapper.Exact(o.GroupVersionKind())
	if err != nil {
		return false, err
	}
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion},
		PropagationPolicy: &d.Propagation,
	}
	if seconds, set := d.Grace.Seconds(); set {
		options.GracePeriodSeconds = &seconds
	}
	body, err := json.Marshal(options)
	if err != nil {
		return false, fmt.Errorf("deleting %s: %w", o, err)
	}
	// The generic clients drop the answer, which saves a read at each level of a tree.
	result := c.Core.RESTClient().Delete().AbsPath(resource.apiPath()).Namespace(facts.namespace).Resource(resource.Path.Resource).Name(o.Name).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", acceptMetadata).Body(body).Do(ctx)
	if err := result.Error(); err != nil {
		return false, writeError(err)
	}
	answer, _ := result.Raw()
	return saysRemoved(answer, o.UID), nil
}

// saysRemoved reads the answer to a delete. An object that lingers comes back as
// itself, and one that has left the store as a Status with its UID.
func saysRemoved(answer []byte, uid types.UID) bool {
	var status metav1.Status
	return json.Unmarshal(answer, &status) == nil && status.Kind == "Status" && status.Status == metav1.StatusSuccess &&
		status.Details != nil && status.Details.UID == uid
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

// noteDeleted puts a delete's effect in the cache ahead of the watch, so that the
// next plan can go a level further down, and does not delete the object twice.
func (c *Cache) noteDeleted(d planner.Delete, removed bool) {
	if removed {
		c.mu.Lock()
		c.gone[d.Object.Ref] = true
		c.mu.Unlock()
	}
	c.noteWrite(d.Object, d.Object.AfterDelete(time.Now(), d.Grace, d.Propagation))
}

func (c *Cache) noteWrite(before, after *ownership.Object) {
	if f := c.byKind[before.GroupKind()]; f != nil {
		f.replace(before, after)
	}
}
