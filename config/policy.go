// Package config reads what people configure: the administrator's environment
// settings, a namespace's policy, and the built-in recipes. It talks to no cluster.
package config

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Policy says how one namespace's pods go down. Resolve builds it.
type Policy struct {
	ServiceGrace     Grace
	StatefulSetOrder Order
	// StatefulSetBatch is how many pods go together. It is zero, for all, under Parallel.
	StatefulSetBatch int
	StatefulSetGrace Grace
	Timeout          time.Duration
	OnTimeout        OnTimeout
	OnRecreate       OnRecreate
	// Foreground lists the kinds that stay until their descendants are gone, those
	// of recipes included. Each is as typed, like kubectl's TYPE[.GROUP]: Kind may
	// hold a kind, a plural or a short name in any letter case, and Group may be
	// empty. Discovery resolves them.
	Foreground []schema.GroupKind
	// Rules are in order of precedence: the namespace's, the cluster's, recipes.
	// Each has its defaults filled in. A name is unique only within its Origin.Source.
	Rules []Rule
	// NeverShorten gives a pod its own grace where the policy's is less. Cautious sets it.
	NeverShorten bool
	// Origins says where each key got its value. A key at its default is absent.
	Origins map[Key]Origin
	// Limits are the limits that the policy was checked against.
	Limits Limits
}

// Key is a key of the policy ConfigMap.
type Key string

// The keys of the policy ConfigMap.
const (
	KeyServiceGrace     Key = "service-grace-period"
	KeyStatefulSetOrder Key = "statefulset-order"
	KeyStatefulSetBatch Key = "statefulset-batch"
	KeyStatefulSetGrace Key = "statefulset-grace-period"
	KeyTimeout          Key = "timeout"
	KeyOnTimeout        Key = "on-timeout"
	KeyOnRecreate       Key = "on-recreate"
	KeyForeground       Key = "foreground"
	KeyRecipes          Key = "recipes"
	KeyRules            Key = "rules"
)

// Keys lists the keys of the policy ConfigMap.
func Keys() []Key {
	return []Key{
		KeyServiceGrace, KeyStatefulSetOrder, KeyStatefulSetBatch, KeyStatefulSetGrace,
		KeyTimeout, KeyOnTimeout, KeyOnRecreate, KeyForeground, KeyRecipes, KeyRules,
	}
}

// Order is the sequence in which a stage's pods go.
type Order string

// The orders.
const (
	ReverseOrdinal Order = "reverse-ordinal"
	Ordinal        Order = "ordinal"
	Parallel       Order = "parallel"
)

// OnTimeout says what happens to the pods that are left when the timeout ends.
type OnTimeout string

// The answers to a timeout that ends.
const (
	TimeoutRelease OnTimeout = "release"
	TimeoutKill    OnTimeout = "kill"
)

// OnRecreate says what happens when a replacement takes a deleted owner's name.
type OnRecreate string

// The answers to a replacement.
const (
	RecreateFinish  OnRecreate = "finish"
	RecreateRelease OnRecreate = "release"
)

// Origin is the place in a policy that decided something.
type Origin struct {
	// Source is "namespace/name" for a ConfigMap, or "recipe NAME".
	Source string `json:"source,omitempty"`
	Key    Key    `json:"key,omitempty"`
	// Line counts from 1 within the key's value, and is 0 for a one-line value.
	Line int `json:"line,omitempty"`
}
