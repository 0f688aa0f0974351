package lint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
)

// Survey reads a live namespace. It changes nothing, and calls no pod.
type Survey struct {
	Client   *kube.Client
	Settings config.Settings
	// AsFunction has the function's rights. It is asked only whether it may run commands, and may be nil.
	AsFunction *kube.Client
	// Forbidden names what the last Read had to go without.
	Forbidden []string

	in Inventory
}

// Read makes one list of each kind, and reads the rest only if a step needs it.
func (s *Survey) Read(ctx context.Context, namespace string, policy config.Policy) (Inventory, error) {
	s.in, s.Forbidden = Inventory{Namespace: namespace, SystemNamespace: s.Settings.SystemNamespace, Policy: policy}, nil
	errs := []error{s.tolerate("the namespace", s.readSelf(ctx))}
	resources, err := s.Client.RESTMapper.Served(slices.Concat([]schema.GroupKind{ownership.Pod, ownership.Service, configMap}, s.Settings.Kinds))
	for _, resource := range resources {
		err := s.list(ctx, resource)
		kind := resource.Kind.GroupKind()
		s.in.PodsUnknown = s.in.PodsUnknown || (err != nil && kind == ownership.Pod)
		s.in.ServicesUnknown = s.in.ServicesUnknown || (err != nil && kind == ownership.Service)
		errs = append(errs, s.tolerate(resource.Path.GroupResource().String(), err))
	}
	slices.SortFunc(s.in.Items, func(a, b Item) int { return ownership.ByName(a.Object, b.Object) })
	steps := s.stepsInUse()
	if slices.ContainsFunc(steps, config.Hook.UsesSecret) {
		errs = append(errs, s.tolerate("the Secret "+config.HookSecret, s.readSecret(ctx)))
	}
	if slices.ContainsFunc(steps, config.Hook.UsesHTTP) {
		errs = append(errs, s.tolerate("networkpolicies", s.readNetwork(ctx)))
	}
	if slices.ContainsFunc(steps, func(step config.Hook) bool { return step.RunsFor(config.ReasonRollout) }) {
		errs = append(errs, s.tolerate("statefulsets", s.readStrategies(ctx)))
	}
	if s.AsFunction != nil && slices.ContainsFunc(steps, config.Hook.UsesExec) {
		allowed, err := MayExec(ctx, s.AsFunction, namespace)
		s.in.ExecDenied = err == nil && !allowed
		errs = append(errs, s.tolerate("the function's right to run commands", err))
	}
	return s.in, errors.Join(append(errs, err)...)
}

// MayExec asks whether a client may run commands in a namespace's pods. Over a
// WebSocket that takes get, and from Kubernetes 1.35 create as well.
func MayExec(ctx context.Context, client *kube.Client, namespace string) (bool, error) {
	for _, verb := range []string{"get", "create"} {
		if allowed, err := client.Allowed(ctx, authorizationv1.ResourceAttributes{Verb: verb, Resource: "pods", Subresource: "exec", Namespace: namespace}); !allowed {
			return false, err
		}
	}
	return true, nil
}

func (s *Survey) tolerate(what string, err error) error {
	if apierrors.IsForbidden(err) {
		s.Forbidden = append(s.Forbidden, what)
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", what, err)
	}
	return nil
}

func (s *Survey) readSelf(ctx context.Context) error {
	self, err := s.Client.Core.Namespaces().Get(ctx, s.in.Namespace, metav1.GetOptions{})
	if err == nil {
		s.add(ownership.NewObject(ownership.Namespace.WithVersion("v1"), self), self, nil)
	}
	return err
}

func (s *Survey) list(ctx context.Context, resource kube.Resource) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if resource.Kind.GroupKind() == ownership.Pod {
			return s.Client.Core.Pods(s.in.Namespace).List(ctx, options)
		}
		return s.Client.Metadata.Resource(resource.Path).Namespace(s.in.Namespace).List(ctx, options)
	})
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		switch item := item.(type) {
		case *corev1.Pod:
			s.add(ownership.NewPod(item), item, Trim(&item.Spec))
		case *metav1.PartialObjectMetadata:
			s.add(ownership.NewObject(resource.Kind, item), item, nil)
		}
		return nil
	})
}

// add keeps only the annotations that may be meant as ours, since others can be large.
func (s *Survey) add(o *ownership.Object, meta metav1.Object, spec *corev1.PodSpec) {
	item := Item{Object: o, Annotations: maps.Clone(meta.GetAnnotations()), Spec: spec}
	maps.DeleteFunc(item.Annotations, func(key, value string) bool {
		return !strings.HasPrefix(key, markPrefix) && misspelt(item, key, value) == ""
	})
	s.in.Items = append(s.in.Items, item)
}

// Trim returns what Item.Spec needs of a pod's spec.
func Trim(spec *corev1.PodSpec) *corev1.PodSpec {
	trim := func(containers []corev1.Container) (trimmed []corev1.Container) {
		for i := range containers {
			trimmed = append(trimmed, corev1.Container{Name: containers[i].Name, Ports: containers[i].Ports})
		}
		return trimmed
	}
	return &corev1.PodSpec{HostNetwork: spec.HostNetwork, Containers: trim(spec.Containers), InitContainers: trim(spec.InitContainers)}
}

// stepsInUse lists the steps and probes of the rules that match a pod.
func (s *Survey) stepsInUse() (steps []config.Hook) {
	for _, rule := range s.in.Policy.Rules {
		if !slices.ContainsFunc(s.in.Items, func(item Item) bool { return item.IsPod() && rule.Selector.Matches(item.Labels) }) {
			continue
		}
		if rule.Prefer != nil {
			steps = append(steps, rule.Prefer.Hook())
		}
		for _, stage := range rule.Stages {
			if steps = append(steps, stage.Steps...); stage.Probe != nil {
				steps = append(steps, stage.Probe.Hook())
			}
		}
	}
	return steps
}

// readStrategies reads only the StatefulSets that have a pod under a rule.
func (s *Survey) readStrategies(ctx context.Context) error {
	var sets []ownership.Ref
	for _, item := range s.in.Items {
		owner, _ := ownership.ScaledOwner(item.Object)
		ruled := slices.ContainsFunc(s.in.Policy.Rules, func(rule config.Rule) bool { return rule.Selector.Matches(item.Labels) })
		if item.IsPod() && ruled && owner.GroupKind() == ownership.StatefulSet && !slices.Contains(sets, owner) {
			sets = append(sets, owner)
		}
	}
	scales, err := s.Client.Scales(ctx, s.in.Namespace, sets)
	s.in.OnDelete = map[types.UID]bool{}
	for uid, scale := range scales {
		s.in.OnDelete[uid] = scale.OnDelete
	}
	return err
}

func (s *Survey) readSecret(ctx context.Context) error {
	secret, err := s.Client.HookSecret(ctx, s.in.Namespace)
	if err == nil {
		s.in.Secret = map[string][]byte{}
		maps.Copy(s.in.Secret, secret.Data)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	s.in.SecretKnown = true
	return nil
}

func (s *Survey) readNetwork(ctx context.Context) error {
	var list networkingv1.NetworkPolicyList
	whole, err := s.Client.Dynamic.Resource(networkingv1.SchemeGroupVersion.WithResource("networkpolicies")).Namespace(s.in.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil || len(whole.Items) == 0 {
		return err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(whole.UnstructuredContent(), &list); err != nil {
		return err
	}
	s.in.NetworkPolicies = list.Items
	// A tenant may read neither of these, and goes by what every install has.
	if system, err := s.Client.Namespace(ctx, s.in.SystemNamespace); err == nil && system != nil {
		s.in.Function.NamespaceLabels = system.Labels
	}
	if pods, err := s.Client.Core.Pods(s.in.SystemNamespace).List(ctx, metav1.ListOptions{LabelSelector: FunctionSelector}); err == nil && len(pods.Items) > 0 {
		s.in.Function.PodLabels = pods.Items[0].Labels
		s.in.Function.IP, _ = netip.ParseAddr(pods.Items[0].Status.PodIP) // a pod that has none yet leaves it unknown
	}
	return nil
}
