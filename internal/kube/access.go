package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
)

// right is one thing that the function has to be allowed to do.
type right struct {
	verb     string
	resource schema.GroupResource
}

// CheckAccess reports the first right that the function needs and lacks. While it
// lacks any, it cannot be trusted to delete what the gate holds.
func (c *Client) CheckAccess(ctx context.Context, workloads config.Kinds) error {
	// The answer decides readiness, which must not depend on how much work there is.
	ctx = context.WithValue(ctx, unlimitedKey{}, true)
	needs := []right{{"watch", namespaces.Path.GroupResource()}, {"list", schema.GroupResource{Resource: "configmaps"}}}
	for _, kind := range append([]schema.GroupKind{ownership.Pod}, workloads...) {
		resource, err := c.RESTMapper.Preferred(kind)
		if errors.Is(err, ErrNotServed) {
			continue
		} else if err != nil {
			return err
		}
		for _, verb := range []string{"get", "list", "watch", "delete"} {
			needs = append(needs, right{verb, resource.Path.GroupResource()})
		}
	}
	// No Role of ours is in this namespace, so what it grants is granted everywhere.
	rules, err := c.rules(ctx, metav1.NamespacePublic)
	if err != nil {
		return err
	}
	for _, need := range needs {
		if grants(rules, need) {
			continue
		}
		// An authorizer other than RBAC may not be able to list its rules.
		allowed, err := c.Allowed(ctx, authorizationv1.ResourceAttributes{Verb: need.verb, Group: need.resource.Group, Resource: need.resource.Resource})
		if !allowed {
			return cmp.Or(err, fmt.Errorf("not allowed to %s %s across the cluster", need.verb, need.resource))
		}
	}
	return nil
}

// Allowed asks the API server whether the client may do a thing.
func (c *Client) Allowed(ctx context.Context, what authorizationv1.ResourceAttributes) (bool, error) {
	review, err := c.authorization.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &what},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("reviewing access: %w", err)
	}
	return review.Status.Allowed, nil
}

// listableKinds are the kinds in which descendants are sought: all that the caller
// may list and watch. So an administrator adds a kind by granting those rights, and no more.
func (c *Client) listableKinds(ctx context.Context, namespace string) ([]schema.GroupKind, error) {
	rules, err := c.rules(ctx, namespace)
	if err != nil {
		return nil, err
	}
	resources, err := c.RESTMapper.listable()
	kinds := []schema.GroupKind{ownership.Pod}
	for _, r := range resources {
		if r.Kind.Kind != "Event" && grants(rules, right{"list", r.Path.GroupResource()}) && grants(rules, right{"watch", r.Path.GroupResource()}) {
			kinds = append(kinds, r.Kind.GroupKind())
		}
	}
	return kinds, err
}

func (c *Client) rules(ctx context.Context, namespace string) ([]authorizationv1.ResourceRule, error) {
	review, err := c.authorization.SelfSubjectRulesReviews().Create(ctx, &authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("reviewing access: %w", err)
	}
	return review.Status.ResourceRules, nil
}

func grants(rules []authorizationv1.ResourceRule, need right) bool {
	has := func(list []string, item string) bool {
		return slices.Contains(list, item) || slices.Contains(list, "*")
	}
	return slices.ContainsFunc(rules, func(rule authorizationv1.ResourceRule) bool {
		return len(rule.ResourceNames) == 0 && has(rule.Verbs, need.verb) &&
			has(rule.APIGroups, need.resource.Group) && has(rule.Resources, need.resource.Resource)
	})
}
