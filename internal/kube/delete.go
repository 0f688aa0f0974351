package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"time"

	"golang.org/x/sync/errgroup"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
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
// says so. It reorders those of a large teardown first. It returns an error or nil for each one that it started.
func (c *Cache) Delete(ctx context.Context, graph *ownership.Graph, deletes []planner.Delete, proceed func() bool) []error {
	facts := c.client.liveReader(ctx, c.namespace, graph)
	errs := make([]error, len(deletes))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	sizes := map[planner.TeardownKey]int{}
	for _, d := range deletes {
		sizes[d.Teardown]++
	}
	scatter(deletes)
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

// scatter shuffles each long run of one teardown's pods. Every replica plans the same deletes,
// and in the same order they would send each one twice.
func scatter(deletes []planner.Delete) {
	for len(deletes) > 0 {
		n := 1
		for n < len(deletes) && deletes[n].Teardown == deletes[0].Teardown && deletes[n].Object.Kind == deletes[0].Object.Kind {
			n++
		}
		if n > promptDeletes {
			rand.Shuffle(n, reflect.Swapper(deletes))
		}
		deletes = deletes[n:]
	}
}

// delete is the only place where a tenant's object is deleted. Unless a held request is the
// proof, it takes no plan's word and applies the rule again. It reports whether the server
// answered that it has removed that object.
func (c *Client) delete(ctx context.Context, facts *liveReader, d planner.Delete) (removed bool, err error) {
	if d.RequestedBy == "" && !ownership.Eligible(facts, d.Object) {
		return false, fmt.Errorf("%s is no longer known to be eligible for deletion: %w", d.Object, ErrStale)
	}
	answer, err := c.send(ctx, facts.namespace, d, nil)
	// The budget had room when its evictor was told yes. It has none now because the drain made the
	// pod unready, its owner has gone, or it has come under a second budget, which is a 500.
	if d.RequestedBy == planner.ByEviction && (apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) || apierrors.IsInternalError(err)) {
		d.RequestedBy = planner.ByController
		answer, err = c.send(ctx, facts.namespace, d, nil)
	}
	return err == nil && saysRemoved(answer, d.Object.UID), err
}

// send makes the call, with preconditions on which the API server refuses it for any other object than the one that was judged.
func (c *Client) send(ctx context.Context, namespace string, d planner.Delete, dryRun []string) (answer []byte, err error) {
	o := d.Object
	resource, err := c.RESTMapper.Exact(o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	options := metav1.DeleteOptions{DryRun: dryRun, Preconditions: &metav1.Preconditions{UID: &o.UID}}
	// What rests on an object's owners holds for one version of it. A controller or an eviction asked for the pod itself.
	if d.RequestedBy == "" || d.RequestedBy == planner.ByCollector {
		options.Preconditions.ResourceVersion = &o.ResourceVersion
	}
	if d.Propagation != "" {
		options.PropagationPolicy = &d.Propagation
	}
	if seconds, set := d.Grace.Seconds(); set {
		options.GracePeriodSeconds = &seconds
	}
	// The generic clients drop the answer, which saves a read at each level of a tree.
	request := c.Core.RESTClient().Delete().SetHeader("Accept", acceptMetadata)
	body, err := json.Marshal(options)
	if d.RequestedBy == planner.ByEviction {
		// A budget's refusal is an answer, and no reason to keep the reconcile waiting.
		request = c.Core.RESTClient().Post().SubResource("eviction").SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(0)
		body, err = json.Marshal(eviction(namespace, o.Name, options))
	}
	if err != nil {
		return nil, fmt.Errorf("deleting %s: %w", o, err)
	}
	result := request.AbsPath(resource.apiPath()).Namespace(namespace).Resource(resource.Path.Resource).Name(o.Name).
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx)
	answer, _ = result.Raw()
	return answer, writeError(result.Error())
}

// eviction is marked, so that the gate lets it through, whether the function sends it or the user of `teardown release`.
func eviction(namespace, name string, options metav1.DeleteOptions) policyv1.Eviction {
	return policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{config.ReleasedAnnotation: "true"}},
		DeleteOptions: &options,
	}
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
	if k := c.byKind[d.Object.GroupKind()]; k != nil {
		k.noteDeleted(d.Object, func(o *ownership.Object) *ownership.Object { return o.AfterDelete(time.Now(), d.Grace, d.Propagation) })
	}
}

func (c *Cache) noteWrite(before, after *ownership.Object) {
	if f := c.byKind[before.GroupKind()]; f != nil {
		f.replace(before, after)
	}
}
