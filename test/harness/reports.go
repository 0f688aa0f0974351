package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Events are the function's Events about the namespace that have this reason, or any
// if it is empty. Those of a terminating namespace are in the function's own.
func (ns *Namespace) Events(reason string) []corev1.Event {
	var events []corev1.Event
	for _, namespace := range []string{ns.Name, SystemNamespace} {
		options := metav1.ListOptions{FieldSelector: "reportingComponent=" + functionName}
		if reason != "" {
			options.FieldSelector += ",reason=" + reason
		}
		list, err := ns.Client.CoreV1().Events(namespace).List(lasting(ns.t), options)
		Check(ns.t, err)
		for _, event := range list.Items {
			about := event.InvolvedObject
			if namespace == ns.Name || strings.Contains(about.Namespace+" "+about.Name+" "+event.Message, ns.Name) {
				events = append(events, event)
			}
		}
	}
	return events
}

// WaitEvent waits for an Event whose "Kind/name message" holds all the parts.
func (ns *Namespace) WaitEvent(reason string, parts ...string) corev1.Event {
	ns.t.Helper()
	var found corev1.Event
	Eventually(ns.t, fmt.Sprintf("an Event %s with %q", reason, parts), func() bool {
		for _, found = range ns.Events(reason) {
			text := eventText(&found)
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
				return true
			}
		}
		return false
	})
	return found
}

func eventText(event *corev1.Event) string {
	return event.InvolvedObject.Kind + "/" + event.InvolvedObject.Name + " " + event.Message
}

// Records are the function's stored records of the namespace's open teardowns.
func (ns *Namespace) Records() []corev1.ConfigMap {
	ns.t.Helper()
	return ns.Stored("teardown")
}

// Stored is the function's stored state of one sort about the namespace.
func (ns *Namespace) Stored(sort string) []corev1.ConfigMap {
	ns.t.Helper()
	selector := "teardown.dev/stored=" + sort + ",teardown.dev/namespace=" + ns.Name
	list, err := ns.Client.CoreV1().ConfigMaps(SystemNamespace).List(lasting(ns.t), metav1.ListOptions{LabelSelector: selector})
	Check(ns.t, err)
	return list.Items
}

// FunctionLog is the log lines of all replicas that name the namespace, in the order of their times.
func (ns *Namespace) FunctionLog() string {
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(functionLog(ns.t))), func(line string) bool { return !strings.Contains(line, ns.Name) })
	timeOf := func(line string) time.Time {
		var entry struct{ TS time.Time }
		_ = json.Unmarshal([]byte(line), &entry) // what is not the logger's comes first
		return entry.TS
	}
	slices.SortStableFunc(lines, func(a, b string) int { return timeOf(a).Compare(timeOf(b)) })
	return strings.Join(lines, "")
}

// podLogs keeps the log of each of the function's containers, by container ID, beyond its pod's end.
var podLogs struct {
	sync.Mutex
	order []string
	text  map[string]string
}

func saveFunctionLog(t T) {
	c := connect(t)
	if c.simulated {
		return
	}
	podLogs.Lock()
	defer podLogs.Unlock()
	if podLogs.text == nil {
		podLogs.text = map[string]string{}
	}
	save := func(pod, id string, options *corev1.PodLogOptions) {
		text, err := c.client.CoreV1().Pods(SystemNamespace).GetLogs(pod, options).DoRaw(lasting(t))
		if err != nil {
			return
		}
		if _, known := podLogs.text[id]; !known {
			podLogs.order = append(podLogs.order, id)
		}
		podLogs.text[id] = string(text)
	}
	for _, pod := range functionPods(t) {
		for _, status := range pod.Status.ContainerStatuses {
			if last := status.LastTerminationState.Terminated; last != nil {
				save(pod.Name, last.ContainerID, &corev1.PodLogOptions{Container: status.Name, Previous: true})
			}
			save(pod.Name, status.ContainerID, &corev1.PodLogOptions{Container: status.Name})
		}
	}
}

func functionLog(t T) string {
	saveFunctionLog(t)
	var log strings.Builder
	podLogs.Lock()
	for _, id := range podLogs.order {
		log.WriteString(podLogs.text[id])
	}
	podLogs.Unlock()
	processes.Lock()
	defer processes.Unlock()
	for _, p := range processes.all {
		log.WriteString(p.Log())
	}
	return log.String()
}

// explain logs what a reader needs to understand a failure.
func (ns *Namespace) explain() {
	var deletes, events strings.Builder
	if Has(ns.t, Audit) {
		for _, request := range ns.Deletes("") {
			fmt.Fprintln(&deletes, request)
		}
	}
	pods, _ := ns.TryKubectl("get", "pods")
	ns.t.Logf("namespace %s\n--- pods\n%s--- accepted deletes\n%s--- the function's log\n%s",
		ns.Name, tail(pods, 30), tail(deletes.String(), 60), tail(ns.FunctionLog(), 60))
	for _, event := range ns.Events("") {
		fmt.Fprintln(&events, event.Reason, eventText(&event))
	}
	ns.t.Logf("--- the function's Events\n%s", tail(events.String(), 40))
}

func tail(text string, n int) string {
	lines := slices.Collect(strings.Lines(text))
	return strings.Join(lines[max(0, len(lines)-n):], "")
}
