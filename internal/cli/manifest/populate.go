package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/lint"
	"teardown/internal/ownership"
)

const (
	maxMadeUpPods = 100_000
	madeUpPrefix  = "made-up/"
	// knativeTimeout is Serving's default timeoutSeconds, which becomes its pods' grace.
	knativeTimeout = 300
	firstRevision  = "-00001"
	knativeVersion = "serving.knative.dev/v1"
)

var (
	configMap             = schema.GroupKind{Kind: "ConfigMap"}
	replicationController = schema.GroupKind{Kind: "ReplicationController"}
	cronJob               = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	workloads             = []schema.GroupKind{ownership.StatefulSet, ownership.Deployment, ownership.ReplicaSet, ownership.DaemonSet, ownership.Job, cronJob, replicationController, ownership.KnativeService}
)

func madeUpUID(ref ownership.Ref) types.UID {
	return types.UID(madeUpPrefix + ref.GroupKind().String() + "/" + ref.Name)
}

// MadeUp reports whether the files gave the object no UID, so that only its name identifies it.
func MadeUp(uid types.UID) bool { return strings.HasPrefix(string(uid), madeUpPrefix) }

// Successor makes up the UID of an object's replacement.
func Successor(uid types.UID) types.UID { return madeUpPrefix + "after/" + uid }

// workloadSpec is what the built-in workloads and a Knative Service say of their pods.
type workloadSpec struct {
	Replicas    *int32 `json:"replicas"`
	Parallelism *int32 `json:"parallelism"`
	Ordinals    struct {
		Start int `json:"start"`
	} `json:"ordinals"`
	JobTemplate *withSpec `json:"jobTemplate"`
	Template    *struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			TerminationGracePeriodSeconds *int64      `json:"terminationGracePeriodSeconds"`
			TimeoutSeconds                *int64      `json:"timeoutSeconds"`
			HostNetwork                   bool        `json:"hostNetwork"`
			Containers                    []container `json:"containers"`
			InitContainers                []container `json:"initContainers"`
		} `json:"spec"`
	} `json:"template"`
}

type container struct {
	Name      string                 `json:"name"`
	Ports     []corev1.ContainerPort `json:"ports"`
	Lifecycle *corev1.Lifecycle      `json:"lifecycle"`
}

func containers(all []container) (whole []corev1.Container) {
	for _, c := range all {
		whole = append(whole, corev1.Container{Name: c.Name, Ports: c.Ports, Lifecycle: c.Lifecycle})
	}
	return whole
}

// knativeContainers names what Serving names, and adds its sidecar.
func knativeContainers(own []corev1.Container) []corev1.Container {
	if len(own) == 0 {
		return nil
	}
	if len(own) == 1 {
		own[0].Name = cmp.Or(own[0].Name, "user-container")
	}
	serving, port := max(slices.IndexFunc(own, func(c corev1.Container) bool { return len(c.Ports) > 0 }), 0), int32(8080)
	for _, declared := range own[serving].Ports {
		port = cmp.Or(declared.ContainerPort, port)
	}
	own[serving].Ports = []corev1.ContainerPort{{Name: "user-port", ContainerPort: port}}
	return append(own, corev1.Container{Name: "queue-proxy", Ports: []corev1.ContainerPort{{Name: "queue-port", ContainerPort: 8012}, {Name: "http-queueadm", ContainerPort: 8022}}})
}

type withSpec struct {
	Spec workloadSpec `json:"spec"`
}

// population is the objects of the files, and those that their controllers would add.
type population struct {
	*Snapshot
	objects []*ownership.Object
	madeUp  int
}

// ItemOf reads an object. A pod that shows no conditions is taken to be Ready.
func ItemOf(u *unstructured.Unstructured) (lint.Item, error) {
	if u.GroupVersionKind().GroupKind() != ownership.Pod {
		o, err := ownership.FromUnstructured(u)
		return lint.Item{Object: o, Annotations: u.GetAnnotations()}, err
	}
	var pod corev1.Pod
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &pod); err != nil {
		return lint.Item{}, fmt.Errorf("reading pod %q: %w", u.GetName(), err)
	}
	o := ownership.NewPod(&pod)
	o.Ready = o.Ready || (pod.Status.Conditions == nil && !o.Finished && pod.Status.Phase != corev1.PodPending)
	return lint.Item{Object: o, Annotations: pod.Annotations, Spec: lint.Trim(&pod.Spec)}, nil
}

// populate returns the objects for the graph.
func (s *Snapshot) populate(members []Manifest) ([]*ownership.Object, error) {
	for _, member := range members {
		item, err := ItemOf(member.Unstructured)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", member.File, member.Title(), cmp.Or(decode(member, &corev1.Pod{}), err))
		}
		// A pod that was written by hand has no node yet, and is meant to be running.
		item.MayRun = item.MayRun || (item.IsPod() && member.Object["status"] == nil)
		item.UID = cmp.Or(item.UID, madeUpUID(item.Ref))
		// The last of a UID stands, and so of a name among objects that have none.
		s.items[item.UID], s.sources[item.UID] = item, member
	}
	p := &population{Snapshot: s}
	for _, item := range s.items {
		p.objects = append(p.objects, item.Object)
	}
	slices.SortFunc(p.objects, ownership.ByName)
	owning := map[types.UID]bool{}
	for _, o := range p.objects {
		for i := range o.Owners {
			o.Owners[i].UID = cmp.Or(o.Owners[i].UID, madeUpUID(o.Owners[i]))
			owning[o.Owners[i].UID] = true
		}
	}
	for _, o := range slices.Clone(p.objects) {
		if source := s.sources[o.UID]; !owning[o.UID] && slices.Contains(workloads, o.GroupKind()) {
			if err := p.expand(o, source); err != nil {
				return nil, fmt.Errorf("%s: %s: %w", source.File, source.Title(), err)
			}
		}
	}
	return p.objects, nil
}

func (p *population) expand(o *ownership.Object, source Manifest) error {
	var w withSpec
	if err := decode(source, &w); err != nil {
		return err
	}
	spec := w.Spec
	if spec.JobTemplate != nil {
		spec = spec.JobTemplate.Spec
	}
	if spec.Template == nil {
		return nil
	}
	given := spec.Template.Spec
	template := corev1.Pod{ObjectMeta: spec.Template.Metadata, Spec: corev1.PodSpec{
		NodeName: "any", TerminationGracePeriodSeconds: given.TerminationGracePeriodSeconds,
		HostNetwork: given.HostNetwork, Containers: containers(given.Containers), InitContainers: containers(given.InitContainers),
	}}
	count, owner := int(*cmp.Or(spec.Replicas, spec.Parallelism, new(int32(1)))), o
	labels := map[string]string{}
	switch o.GroupKind() {
	case ownership.Deployment:
		if count <= 0 {
			return nil
		}
		owner = p.add(o, "apps/v1", ownership.ReplicaSet.Kind, o.Name, template.Labels)
	case ownership.Job:
		labels[batchv1.JobNameLabel], labels["job-name"] = o.Name, o.Name
	case cronJob:
		owner = p.add(o, "batch/v1", ownership.Job.Kind, o.Name, template.Labels)
	case ownership.KnativeService:
		owner = p.addKnativeTree(o)
		labels, template.Spec.Containers = maps.Clone(owner.Labels), knativeContainers(template.Spec.Containers)
		labels["serving.knative.dev/revision"] = o.Name + firstRevision
		scale, _ := strconv.Atoi(cmp.Or(template.Annotations["autoscaling.knative.dev/min-scale"], template.Annotations["autoscaling.knative.dev/minScale"]))
		count, template.Spec.TerminationGracePeriodSeconds = max(scale, 1), cmp.Or(spec.Template.Spec.TimeoutSeconds, new(int64(knativeTimeout)))
	}
	if count > 0 && o.GroupKind() != ownership.StatefulSet {
		p.Notes.Addf("The pods named NAME-x1, NAME-x2 and so on are made up from their workloads' manifests.")
	}
	if p.madeUp += max(count, 0); p.madeUp > maxMadeUpPods {
		return fmt.Errorf("the manifests may ask for %d pods in all", maxMadeUpPods)
	}
	maps.Copy(labels, template.Labels)
	for i := range count {
		pod := template
		// The letter keeps a made-up name from having an ordinal, which the real one would lack.
		pod.Name, pod.Labels = fmt.Sprintf("%s-x%d", o.Name, i+1), maps.Clone(labels)
		if ordinal := strconv.Itoa(spec.Ordinals.Start + i); o.GroupKind() == ownership.StatefulSet {
			pod.Name = o.Name + "-" + ordinal
			pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Labels[appsv1.PodIndexLabel] = pod.Name, ordinal
		}
		added := p.adopt(owner, ownership.NewPod(&pod))
		added.Ready, p.items[added.UID] = true, lint.Item{Object: added, Annotations: template.Annotations, Spec: &template.Spec}
	}
	return nil
}

// decode goes by way of JSON, whose errors name the field.
func decode[T any](o Manifest, into *T) error {
	encoded, err := json.Marshal(o.Object)
	if err == nil {
		err = json.Unmarshal(encoded, into)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s takes %s, and is given a %s", wrong.Field, wrong.Type.Kind(), wrong.Value)
	}
	return err
}

// addKnativeTree returns the ReplicaSet at the bottom.
func (p *population) addKnativeTree(service *ownership.Object) *ownership.Object {
	// Serving copies a Service's metadata to its Route.
	p.add(service, knativeVersion, ownership.Route.Kind, service.Name, service.Labels).GraceOverride = service.GraceOverride
	labels := map[string]string{"serving.knative.dev/service": service.Name, "serving.knative.dev/serviceUID": string(service.UID)}
	name := service.Name + firstRevision
	configuration := p.add(service, knativeVersion, ownership.Configuration.Kind, service.Name, labels)
	revision := p.add(configuration, knativeVersion, ownership.Revision.Kind, name, labels)
	deployment := p.add(revision, "apps/v1", ownership.Deployment.Kind, name+"-deployment", labels)
	return p.add(deployment, "apps/v1", ownership.ReplicaSet.Kind, deployment.Name, labels)
}

func (p *population) add(owner *ownership.Object, apiVersion, kind, name string, labels map[string]string) *ownership.Object {
	return p.adopt(owner, &ownership.Object{Ref: ownership.Ref{APIVersion: apiVersion, Kind: kind, Name: name}, Labels: labels})
}

func (p *population) adopt(owner, o *ownership.Object) *ownership.Object {
	o.UID, o.Owners, o.BlocksOwner = madeUpUID(o.Ref)+"/"+owner.UID, []ownership.Ref{owner.Ref}, true
	p.objects = append(p.objects, o)
	return o
}
