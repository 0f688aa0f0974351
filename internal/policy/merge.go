package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/state"
)

const (
	// deletedGovernsFor lets a policy outlive the uninstall that removes it along with its workloads.
	deletedGovernsFor = 10 * time.Minute
	// refuseAgainAfter is in time to renew a refusal's Event.
	refuseAgainAfter = 21 * time.Minute
)

var errTooLarge = fmt.Errorf("with it the namespace's policy ConfigMaps have more than %d KiB, with YAML aliases expanded; remove some rules", config.MaxPolicyBytes>>10)

var errBinary = errors.New("it has keys under binaryData, which is not read; save the file as UTF-8 and make the ConfigMap again")

// InForce is what governs in one namespace, before the cluster's defaults are added.
type InForce struct {
	Documents []*config.Document
	// Kept are the sources of Documents, to be stored for the next Merge.
	Kept []state.KeptPolicy
	// Refusals has a PolicyRefused event for each ConfigMap that is not in force as it stands.
	Refusals []planner.Event
	// Unsure is set when a refused ConfigMap has no last good content to stand in for it.
	Unsure bool
	// Expires is when to merge again although no ConfigMap has changed, or zero for never.
	Expires time.Time

	size int
}

// ExpireBy brings Expires forward.
func (f *InForce) ExpireBy(when time.Time) {
	if f.Expires.IsZero() || when.Before(f.Expires) {
		f.Expires = when
	}
}

// Merge decides what is in force, given the ConfigMaps that exist and what was kept before.
func Merge(configMaps []ConfigMap, kept []state.KeptPolicy, limits config.Limits, now time.Time) InForce {
	var f InForce
	lastGood := map[string]state.KeptPolicy{}
	for _, policy := range kept {
		lastGood[policy.Source.Name] = policy
	}
	for _, cm := range configMaps {
		var err error
		switch {
		case cm.Excess:
			err = errTooLarge
		case cm.Binary:
			err = errBinary
		default:
			err = f.add(state.KeptPolicy{Source: cm.Source, ResourceVersion: cm.ResourceVersion}, limits)
		}
		if err != nil {
			previous, ok := lastGood[cm.Name]
			f.refuse(cm, err, ok && f.add(state.KeptPolicy{Source: previous.Source}, limits) == nil)
			f.ExpireBy(now.Add(refuseAgainAfter))
		}
		delete(lastGood, cm.Name)
	}
	for _, policy := range kept {
		if _, missing := lastGood[policy.Source.Name]; !missing {
			continue
		}
		policy.MissingSince = cmp.Or(policy.MissingSince, now)
		if until := policy.MissingSince.Add(deletedGovernsFor); now.Before(until) {
			f.ExpireBy(until)
			if f.add(policy, limits) != nil {
				f.Unsure = true
			}
		}
	}
	return f
}

func (f *InForce) add(policy state.KeptPolicy, limits config.Limits) error {
	if len(f.Documents) >= config.MaxSources {
		return fmt.Errorf("a namespace may have at most %d policy ConfigMaps; merge some", config.MaxSources)
	}
	size := f.size + policy.Source.Size()
	if size > config.MaxPolicyBytes {
		return errTooLarge
	}
	document, err := config.Parse(policy.Source, limits)
	if err != nil {
		return err
	}
	f.Documents, f.Kept, f.size = append(f.Documents, document), append(f.Kept, policy), size
	return nil
}

func (f *InForce) refuse(cm ConfigMap, cause error, hasLastGood bool) {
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

// Restore returns what is in force if the stored copies are of exactly these
// ConfigMaps, given as resourceVersions by name. It spares a restart reading them.
func Restore(versions map[string]string, kept []state.KeptPolicy, limits config.Limits) (f InForce, ok bool) {
	for _, policy := range kept {
		if version, exists := versions[policy.Source.Name]; !exists || version != policy.ResourceVersion || !policy.MissingSince.IsZero() || f.add(policy, limits) != nil {
			return InForce{}, false
		}
	}
	return f, len(kept) == len(versions)
}

// Resolve lays a namespace's policy over the cluster's.
func Resolve(cluster, namespace InForce, limits config.Limits) config.Policy {
	policy := config.Resolve(slices.Clip(cluster.Documents), slices.Clip(namespace.Documents), limits)
	if cluster.Unsure || namespace.Unsure {
		return policy.Cautious()
	}
	return policy
}
