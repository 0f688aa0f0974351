package main

import (
	"fmt"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

// scene is one workload, deleted on both sides.
type scene struct {
	title string
	sides [2]side
}

type side struct {
	title string
	lives []life
}

// life counts from the deletion of the pod's owner.
type life struct {
	pod           string
	deleted, dead time.Duration
}

func (s side) end() time.Duration {
	var end time.Duration
	for _, l := range s.lives {
		end = max(end, l.dead)
	}
	return end
}

func (s scene) end() time.Duration { return max(s.sides[0].end(), s.sides[1].end()) }

var sideTitles = [2]string{"stock Kubernetes", "with teardown"}

func measure(t harness.T) []scene {
	t.Logf("Installing the function, and labelling one of two namespaces %s=%s", config.ModeLabel, config.Enforce)
	namespaces := [2]*harness.Namespace{harness.NewNamespace(t, config.Off, nil), harness.NewNamespace(t, config.Enforce, nil)}

	var scenes []scene
	if harness.Has(t, harness.Serving) {
		shop := harness.Workload{Name: "shop", Replicas: 2, Grace: 30}
		title := "A Knative Service with long requests in flight and timeoutSeconds: 30"
		scenes = append(scenes, play(t, namespaces, title, func(ns *harness.Namespace) (*harness.Object, []*harness.Pod) {
			service := ns.Create(shop.KnativeService())
			pods := ns.WaitPods(shop.Selector(), int(shop.Replicas))
			ns.WaitReady(service)
			for _, pod := range pods {
				pod.HoldRequest()
			}
			return service, pods
		}))
	}
	db := harness.Workload{Name: "db", Replicas: 4, Linger: 2 * time.Second}
	title := "A StatefulSet whose pods take 2 s to hand over"
	return append(scenes, play(t, namespaces, title, func(ns *harness.Namespace) (*harness.Object, []*harness.Pod) {
		return ns.Create(db.StatefulSet()), ns.WaitPods(db.Selector(), int(db.Replicas))
	}))
}

func play(t harness.T, namespaces [2]*harness.Namespace, title string, start func(*harness.Namespace) (*harness.Object, []*harness.Pod)) scene {
	var (
		owners  [2]*harness.Object
		pods    [2][]*harness.Pod
		deleted [2]time.Time
	)
	t.Logf("%s: starting it in both", title)
	for i, ns := range namespaces {
		owners[i], pods[i] = start(ns)
	}
	t.Logf("  deleting both, and waiting for their processes to end")
	for i, ns := range namespaces {
		deleted[i] = ns.Delete(owners[i])
	}

	result := scene{title: title}
	for i, ns := range namespaces {
		ns.WaitDead(pods[i]...)
		result.sides[i].title = sideTitles[i]
		for n, pod := range pods[i] {
			result.sides[i].lives = append(result.sides[i].lives, life{
				// Knative's pod names are too long for a chart.
				pod:     fmt.Sprintf("%s-%d", owners[i].GetName(), n),
				deleted: pod.Deletion().At.Sub(deleted[i]),
				dead:    pod.Died().Sub(deleted[i]),
			})
		}
	}
	return result
}
