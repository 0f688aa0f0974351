package config

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const defaultTimeout = 30 * time.Minute

// Resolve builds a namespace's policy from its own documents and those of the
// function's namespace. Keys override one by one, and rules add up. The order
// of the documents does not matter.
func Resolve(cluster, namespace []*Document, limits Limits) Policy {
	policy := Policy{
		ServiceGrace:     GraceOf(0),
		StatefulSetOrder: ReverseOrdinal,
		StatefulSetBatch: 1,
		Timeout:          min(defaultTimeout, limits.MaxTimeout),
		OnTimeout:        TimeoutRelease,
		OnRecreate:       RecreateFinish,
		Origins:          map[Key]Origin{},
		Limits:           limits,
	}
	documents := append(byPrecedence(namespace), byPrecedence(cluster)...)
	var recipes []*Document
	for _, document := range slices.Backward(documents) {
		for _, key := range document.keys {
			policy.take(key, document)
			if key == KeyRecipes {
				recipes = document.recipes
			}
		}
	}
	if policy.StatefulSetOrder == Parallel {
		policy.StatefulSetBatch = 0
	}
	for _, recipe := range recipes {
		for _, kind := range recipe.values.Foreground {
			policy.Foreground = addKind(policy.Foreground, kind)
		}
	}
	for _, document := range append(documents, recipes...) {
		for _, rule := range document.values.Rules {
			rule.Timeout.Duration = cmp.Or(rule.Timeout.Duration, policy.Timeout)
			policy.Rules = append(policy.Rules, rule)
		}
	}
	return policy
}

// byPrecedence puts the policy ConfigMap first and the labelled ones in order of name.
func byPrecedence(documents []*Document) []*Document {
	rank := func(d *Document) string {
		if d.name == PolicyName {
			return ""
		}
		return d.name
	}
	sorted := slices.DeleteFunc(slices.Clone(documents), func(d *Document) bool { return d == nil })
	slices.SortStableFunc(sorted, func(a, b *Document) int { return cmp.Compare(rank(a), rank(b)) })
	return sorted
}

func (p *Policy) take(key Key, from *Document) {
	p.Origins[key] = Origin{Source: from.source, Key: key}
	switch values := from.values; key {
	case KeyServiceGrace:
		p.ServiceGrace = values.ServiceGrace
	case KeyStatefulSetOrder:
		p.StatefulSetOrder = values.StatefulSetOrder
	case KeyStatefulSetBatch:
		p.StatefulSetBatch = values.StatefulSetBatch
	case KeyStatefulSetGrace:
		p.StatefulSetGrace = values.StatefulSetGrace
	case KeyTimeout:
		p.Timeout = values.Timeout
	case KeyOnTimeout:
		p.OnTimeout = values.OnTimeout
	case KeyOnRecreate:
		p.OnRecreate = values.OnRecreate
	case KeyForeground:
		p.Foreground = slices.Clone(values.Foreground)
	case KeyRecipes, KeyRules: // Resolve adds these up
	}
}

// Cautious returns the policy for a namespace whose ConfigMap was refused and never
// was good. That one may have asked for the pods' own grace, so none gets less. A
// longer grace stays: a typo in one ConfigMap must not cut short another's drain.
func (p Policy) Cautious() Policy {
	p.NeverShorten, p.OnTimeout = true, TimeoutRelease
	if _, written := p.Origins[KeyServiceGrace]; !written {
		p.ServiceGrace = Grace{}
	}
	p.Origins = maps.Clone(p.Origins)
	delete(p.Origins, KeyOnTimeout)
	return p
}
