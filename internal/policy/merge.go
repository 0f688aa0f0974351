package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/state"
)

// deletedGovernsFor lets a policy outlive the uninstall that removes it along with its workloads.
const deletedGovernsFor = 10 * time.Minute

// InForce is what governs in one namespace, before the cluster's defaults are added.
type InForce struct {
	Documents []*config.Document
	// Kept are the sources of Documents, to be stored for the next Merge.
	Kept []state.KeptPolicy
	// Refusals has a PolicyRefused event for each ConfigMap that is not in force as it stands.
	Refusals []planner.Event
	// Unsure is set when a refused ConfigMap has no last good content to stand in for it.
	Unsure bool
}

// Merge decides what is in force, given the ConfigMaps that exist and what was kept before.
func Merge(configMaps []corev1.ConfigMap, kept []state.KeptPolicy, limits config.Limits, now time.Time) InForce {
	var f InForce
	lastGood := map[string]state.KeptPolicy{}
	for _, policy := range kept {
		lastGood[policy.Source.Name] = policy
	}
	for i := range configMaps {
		cm := &configMaps[i]
		err := f.add(state.KeptPolicy{Source: config.Source{Namespace: cm.Namespace, Name: cm.Name, Data: cm.Data}}, limits)
		if err != nil {
			previous, ok := lastGood[cm.Name]
			f.refuse(cm, err, ok && f.add(state.KeptPolicy{Source: previous.Source}, limits) == nil)
		}
		delete(lastGood, cm.Name)
	}
	for _, policy := range kept {
		if _, missing := lastGood[policy.Source.Name]; !missing {
			continue
		}
		policy.MissingSince = cmp.Or(policy.MissingSince, now)
		if now.Sub(policy.MissingSince) < deletedGovernsFor && f.add(policy, limits) != nil {
			f.Unsure = true
		}
	}
	return f
}

func (f *InForce) add(policy state.KeptPolicy, limits config.Limits) error {
	if len(f.Documents) >= config.MaxSources {
		return fmt.Errorf("a namespace may have at most %d policy ConfigMaps; merge some", config.MaxSources)
	}
	document, err := config.Parse(policy.Source, limits)
	if err != nil {
		return err
	}
	f.Documents, f.Kept = append(f.Documents, document), append(f.Kept, policy)
	return nil
}

func (f *InForce) refuse(cm *corev1.ConfigMap, cause error, hasLastGood bool) {
	consequence := "its last good content stays in force"
	if !hasLastGood {
		consequence = "until it is fixed no grace is shortened"
		f.Unsure = true
	}
	f.Refusals = append(f.Refusals, planner.Event{
		Reason:  planner.PolicyRefused,
		Object:  ownership.Ref{APIVersion: "v1", Kind: "ConfigMap", Name: cm.Name, UID: cm.UID},
		Message: fmt.Sprintf("ConfigMap %s is refused, and %s: %s", cm.Name, consequence, strings.ReplaceAll(cause.Error(), "\n", "; ")),
	})
}

// Resolve lays a namespace's policy over the cluster's.
func Resolve(cluster, namespace InForce, limits config.Limits) config.Policy {
	policy := config.Resolve(slices.Clip(cluster.Documents), slices.Clip(namespace.Documents), limits)
	if cluster.Unsure || namespace.Unsure {
		return policy.Cautious()
	}
	return policy
}
