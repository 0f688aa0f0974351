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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
)

const (
	maxMadeUpPods = 100_000
	madeUpPrefix  = "made-up/"
	// knativeTimeout is Serving's default timeoutSeconds, which becomes its pods' grace.
	knativeTimeout = 300
	knativeVersion = "serving.knative.dev/v1"
)

var (
	daemonSet = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	job       = schema.GroupKind{Group: "batch", Kind: "Job"}
	cronJob   = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	workloads = []schema.GroupKind{ownership.StatefulSet, ownership.Deployment, ownership.ReplicaSet, daemonSet, job, cronJob, ownership.KnativeService}
)

func madeUpUID(ref ownership.Ref) types.UID {
	return types.UID(madeUpPrefix + ref.GroupKind().String() + "/" + ref.Name)
}

// MadeUp reports whether the files gave the object no UID, so that only its name identifies it.
func MadeUp(uid types.UID) bool { return strings.HasPrefix(string(uid), madeUpPrefix) }

// workloadSpec is what the built-in workloads and a Knative Service say of their pods.
type workloadSpec struct {
	Replicas    *int32 `json:"replicas"`
	Parallelism *int32 `json:"parallelism"`
	Ordinals    struct {
		Start int `json:"start"`
	} `json:"ordinals"`
	JobTemplate *workload `json:"jobTemplate"`
	Template    *struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds"`
			TimeoutSeconds                *int64 `json:"timeoutSeconds"`
		} `json:"spec"`
	} `json:"template"`
}

type workload struct {
	Spec workloadSpec `json:"spec"`
}

// population is the objects of the files, and those that their controllers would add.
type population struct {
	objects []*ownership.Object
	notes   []string
	pods    int
}

func populate(members []Manifest) (*population, error) {
	p := &population{}
	// The last of a UID stands, and so of a name among objects that have none.
	objects, sources := map[types.UID]*ownership.Object{}, map[types.UID]Manifest{}
	for _, member := range members {
		o, err := ownership.FromUnstructured(member.Unstructured)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", member.File, member.Title(), cmp.Or(decode(member, &corev1.Pod{}), err))
		}
		// A pod that was written by hand has no node yet, and is meant to be running.
		o.MayRun = o.MayRun || (o.IsPod() && member.Object["status"] == nil)
		o.UID = cmp.Or(o.UID, madeUpUID(o.Ref))
		objects[o.UID], sources[o.UID] = o, member
	}
	p.objects = slices.SortedFunc(maps.Values(objects), ownership.ByName)
	owning := map[types.UID]bool{}
	for _, o := range p.objects {
		for i := range o.Owners {
			o.Owners[i].UID = cmp.Or(o.Owners[i].UID, madeUpUID(o.Owners[i]))
			owning[o.Owners[i].UID] = true
		}
	}
	for _, o := range slices.Clone(p.objects) {
		if source := sources[o.UID]; !owning[o.UID] && slices.Contains(workloads, o.GroupKind()) {
			if err := p.expand(o, source); err != nil {
				return nil, fmt.Errorf("%s: %s: %w", source.File, source.Title(), err)
			}
		}
	}
	return p, nil
}

func (p *population) expand(o *ownership.Object, source Manifest) error {
	var w workload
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
	template := corev1.Pod{ObjectMeta: spec.Template.Metadata, Spec: corev1.PodSpec{NodeName: "any", TerminationGracePeriodSeconds: spec.Template.Spec.TerminationGracePeriodSeconds}}
	count, owner := int(*cmp.Or(spec.Replicas, spec.Parallelism, new(int32(1)))), o
	labels := map[string]string{}
	switch o.GroupKind() {
	case ownership.Deployment:
		owner = p.add(o, "apps/v1", ownership.ReplicaSet.Kind, o.Name, template.Labels)
	case cronJob:
		owner = p.add(o, "batch/v1", job.Kind, o.Name, template.Labels)
	case ownership.KnativeService:
		owner = p.addKnativeTree(o)
		labels = maps.Clone(owner.Labels)
		scale, _ := strconv.Atoi(cmp.Or(template.Annotations["autoscaling.knative.dev/min-scale"], template.Annotations["autoscaling.knative.dev/minScale"]))
		count, template.Spec.TerminationGracePeriodSeconds = max(scale, 1), cmp.Or(spec.Template.Spec.TimeoutSeconds, new(int64(knativeTimeout)))
	}
	if count > 0 && o.GroupKind() != ownership.StatefulSet {
		p.notes = []string{"The pods named NAME-x1, NAME-x2 and so on are made up from their workloads' manifests."}
	}
	if p.pods += max(count, 0); p.pods > maxMadeUpPods {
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
		p.adopt(owner, ownership.NewPod(&pod))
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
	name := service.Name + "-00001"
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
