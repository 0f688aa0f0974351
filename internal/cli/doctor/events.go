package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/internal/cli/term"
)

const (
	receivedMetric = "teardown_events_received_total"
	// scrapeTimeout is short because a NetworkPolicy drops the request without an answer.
	scrapeTimeout = 5 * time.Second
	// pingDelay allows for a source that is still starting, and for the Broker's retries.
	pingDelay = time.Minute
)

var (
	brokers          = schema.GroupVersionResource{Group: "eventing.knative.dev", Version: "v1", Resource: "brokers"}
	triggers         = brokers.GroupVersion().WithResource("triggers")
	apiServerSources = schema.GroupVersionResource{Group: "sources.knative.dev", Version: "v1", Resource: "apiserversources"}
	pingSources      = apiServerSources.GroupVersion().WithResource("pingsources")

	// schedules reads what a PingSource accepts.
	schedules = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
)

// adapterUpdating is a source's reason while its old adapter still runs and the new one is starting.
const adapterUpdating = "DeploymentUpdating:"

func (d *doctor) checkEvents(ctx context.Context) error {
	ready := d.function.Ready
	watches := slices.ContainsFunc(d.function.Pods, func(pod corev1.Pod) bool { return slices.Contains(pod.Spec.Containers[0].Args, "--watch") })
	if len(d.function.Pods) == 0 && !d.scalesToZero {
		d.add(Unknown, "See the function's check.", "there is no pod to ask")
		return nil
	}
	source := "the built-in source"
	var missed time.Time
	if !watches {
		source = "Knative Eventing"
		var err error
		if missed, err = d.checkEventing(ctx, d.function.ReadySince); err != nil {
			return err
		}
	}
	if len(ready) == 0 {
		d.add(Unknown, "Run doctor again when a pod of the function is Ready.", "there is no pod to ask")
		return nil
	}
	received := 0
	for i := range ready {
		count, err := d.received(ctx, &ready[i])
		if err != nil {
			d.add(Unknown, "Look at "+receivedMetric+" in your monitoring, or let the API server through the NetworkPolicy (networkPolicy.from).",
				"the metrics of pod %s cannot be read through the API server: %v", ready[i].Name, err)
			return nil
		}
		received += count
	}
	switch {
	case received > 0:
		d.conclude("the function has had %s from %s", term.Count(received, "event"), source)
	case !missed.IsZero():
		d.add(Failed, "Read the logs of the Broker and the sources, and check that the NetworkPolicy admits Knative's namespaces (networkPolicy.knativeNamespaces).",
			"no event has arrived, not even the ping of %s, so deletions wait for a resync", missed.UTC().Format(time.RFC3339))
	default:
		d.add(Unknown, "Delete a workload, and run doctor again.", "no event has come from %s since the function started", source)
	}
	return nil
}

// checkEventing looks at the objects that bring events. It returns the time of a ping
// that should have arrived since the given time, or zero if none was due.
func (d *doctor) checkEventing(ctx context.Context, since time.Time) (due time.Time, _ error) {
	system := d.Settings.SystemNamespace
	for _, resource := range []schema.GroupVersionResource{brokers, triggers, apiServerSources, pingSources} {
		list, err := d.Dynamic.Resource(resource).Namespace(system).List(ctx, metav1.ListOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return due, err
		}
		if err != nil || len(list.Items) == 0 {
			if resource == pingSources {
				continue
			}
			d.add(Failed, "Install Knative Eventing and then the function again, or use the standalone install.", "%s has no %s, so deletions wait for a resync", system, resource.Resource)
			return due, nil
		}
		for i := range list.Items {
			o := &list.Items[i]
			if resource == pingSources {
				due = cmp.Or(due, d.duePing(o, since))
			}
			describe := fmt.Sprintf("kubectl -n %s describe %s %s", system, resource.GroupResource(), o.GetName())
			switch why := whyNotReady(o); {
			case strings.HasPrefix(why, adapterUpdating):
				d.add(Doubtful, "If that lasts, see why: "+describe+".", "%s %s is restarting, as it does when a namespace opts in or goes", o.GetKind(), o.GetName())
			case why != "":
				d.add(Failed, "See why: "+describe+".", "%s %s is not Ready: %s", o.GetKind(), o.GetName(), why)
			}
		}
	}
	return due, nil
}

func (d *doctor) duePing(source *unstructured.Unstructured, since time.Time) time.Time {
	text, _, _ := unstructured.NestedString(source.Object, "spec", "schedule")
	zone, _, _ := unstructured.NestedString(source.Object, "spec", "timezone")
	schedule, err := schedules.Parse("CRON_TZ=" + cmp.Or(zone, "UTC") + " " + cmp.Or(text, "* * * * *"))
	if err != nil {
		d.add(Failed, "Correct the chart's value eventing.ping.schedule.", "the schedule of PingSource %s cannot be read: %v", source.GetName(), err)
		return time.Time{}
	}
	if created := source.GetCreationTimestamp(); created.After(since) {
		since = created.Time
	}
	switch next := schedule.Next(since.Add(pingDelay)); {
	case next.IsZero():
		d.add(Failed, "Correct the chart's value eventing.ping.schedule.", "the schedule %q of PingSource %s never comes round", text, source.GetName())
	case d.Clock.Since(next) > pingDelay:
		return next
	}
	return time.Time{}
}

func whyNotReady(o *unstructured.Unstructured) string {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	for _, item := range conditions {
		if condition, ok := item.(map[string]any); ok && condition["type"] == "Ready" {
			if condition["status"] == string(metav1.ConditionTrue) {
				return ""
			}
			return fmt.Sprintf("%v: %v", condition["reason"], condition["message"])
		}
	}
	return "its controller has not seen it"
}

// received counts the events that one pod has accepted.
func (d *doctor) received(ctx context.Context, pod *corev1.Pod) (total int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	page, err := d.Core.Pods(pod.Namespace).ProxyGet("http", pod.Name, strconv.Itoa(int(d.Settings.Port)), "metrics", nil).DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		if series, value, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(series, receivedMetric+"{") && !strings.Contains(series, `"refused"`) {
			count, _ := strconv.ParseFloat(value, 64) // the function's own library wrote it
			total += int(count)
		}
	}
	return total, nil
}
