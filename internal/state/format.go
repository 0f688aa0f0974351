package state

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/planner"
)

// The labels of a stored ConfigMap.
const (
	// kindLabel says what is stored. Our admission policy lets the function write no ConfigMap without it.
	kindLabel = "teardown.dev/stored"
	// NamespaceLabel says which namespace it is about.
	NamespaceLabel = "teardown.dev/namespace"
	// WriterAnnotation names the replica that wrote it last, so that the others know to read it.
	WriterAnnotation = "teardown.dev/writer"
)

// Teardowns selects the ConfigMaps that hold the records of open teardowns.
const Teardowns = kindLabel + "=" + string(teardownKind) + "," + NamespaceLabel

const (
	// formatVersion is that of teardowns. The other entries have not changed since firstVersion.
	formatVersion = 2
	firstVersion  = 1
	dataKey       = "state.json"
	// maxBytes leaves room for metadata in the 1 MiB of a ConfigMap.
	maxBytes = 900 << 10
)

// kind is a value of kindLabel.
type kind string

const (
	teardownKind   kind = "teardown"
	policyKind     kind = "policy"
	finalizersKind kind = "finalizers"
)

// KeptPolicy is the last good content of one policy ConfigMap.
type KeptPolicy struct {
	Source config.Source `json:"source"`
	// ResourceVersion is the ConfigMap's, while Source is its present content.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// MissingSince is when the ConfigMap was first found deleted.
	MissingSince time.Time `json:"missingSince,omitzero"`
}

// entry is the content of one ConfigMap. Exactly one of its last three fields is set.
type entry struct {
	Version int `json:"version"`
	// NamespaceUID keeps a namespace from inheriting the state of a namesake.
	NamespaceUID types.UID `json:"namespaceUID,omitempty"`

	Teardown *planner.Record `json:"teardown,omitempty"`
	Policy   *KeptPolicy     `json:"policy,omitempty"`
	// Finalized lists, as Kind.group, the kinds that may carry a finalizer of ours.
	Finalized []string `json:"finalized,omitempty"`
}

func (e entry) identity() (kind, string) {
	switch {
	case e.Teardown != nil:
		return teardownKind, string(e.Teardown.Key)
	case e.Policy != nil:
		return policyKind, e.Policy.Source.Name
	default:
		return finalizersKind, ""
	}
}

// name is the same in every replica, so that the second to begin a teardown finds the first's record.
func (e entry) name(namespace string) string {
	kind, id := e.identity()
	sum := sha256.Sum256([]byte(namespace + "/" + id))
	return fmt.Sprintf("%s-%s-%x", kind, namespace, sum[:8])
}

func (e entry) digest() string {
	data, err := json.Marshal(e)
	return fmt.Sprint(sha256.Sum256(data), err)
}

func (e entry) sameContent(other entry) bool { return e.digest() == other.digest() }

func (e entry) encode(namespace string) (*corev1.ConfigMap, error) {
	data, err := json.Marshal(e)
	if err == nil && len(data) > maxBytes && e.Teardown != nil {
		// After a restart deleted pods join again by their owner or rule, in the same order.
		// What is lost is which hooks have finished, and those are at-least-once.
		slim := *e.Teardown
		slim.Pods, slim.Tally, e.Teardown = maps.Clone(slim.Pods), planner.Tally{}, &slim
		maps.DeleteFunc(slim.Pods, func(_ types.UID, member planner.Member) bool { return !member.Requested() })
		data, err = json.Marshal(e)
	}
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", e.name(namespace), err)
	}
	kind, _ := e.identity()
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: e.name(namespace), Labels: map[string]string{kindLabel: string(kind), NamespaceLabel: namespace}},
		Data:       map[string]string{dataKey: string(data)},
	}, nil
}

// newerError marks an entry of a later release, which is left as it is.
type newerError int

func (version newerError) Error() string {
	return fmt.Sprintf("it has format version %d, and this release reads up to %d", int(version), formatVersion)
}

func decode(cm *corev1.ConfigMap) (entry, error) {
	var e entry
	err := json.Unmarshal([]byte(cm.Data[dataKey]), &e)
	switch {
	case e.Version > formatVersion:
		return e, newerError(e.Version)
	case err != nil:
		return e, fmt.Errorf("its %s is damaged: %w", dataKey, err)
	case e.Version < firstVersion:
		return e, fmt.Errorf("its %s has no format version", dataKey)
	case e.Version == firstVersion && e.Teardown != nil:
		e.Teardown, err = migrateV1([]byte(cm.Data[dataKey]))
		return e, err
	default:
		return e, nil
	}
}

func kindNames(kinds []schema.GroupKind) []string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.String()
	}
	return names
}
