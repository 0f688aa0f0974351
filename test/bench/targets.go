package main

// comparison is a line of docs/performance.md: a row's series beside another.
type comparison struct {
	row, ours, baseline string
	// most is the target, or zero for none: of the ratio, or without a baseline of the series itself.
	most float64
}

// extrapolated is ten times the collector's time in owner-1000, since its rate is fixed.
const extrapolated = "the collector, extrapolated"

var comparisons = []comparison{
	{"knative-1", withFunction, "the floor", 1.1},
	{"knative-8", withFunction, "the floor", 1.05},
	{"ordered-10", "teardown, deletion", "stock scale-in", 1.05},
	{"ordered-10", "teardown, scale-in with a hook", "stock scale-in", 1.2},
	{"prefer-20", withFunction, stock, 1.5},
	{"prefer-20", "teardown, until the pods are gone", "stock, until the pods are gone", 1.5},
	{"reaper", "teardown with the reaper", "", 1.5},
	{"reaper", "teardown with the reaper, pod already terminating", "", 1.5},
	{"drain-100", withFunction, stock, 1.2},
	{"drain-100", "teardown with budgets", "stock with budgets", 1.2},
	{"rollout-30", withFunction, stock, 1.05},
	{"namespaces-200", "teardown, nothing held", stock, 1.1},
	{"namespaces-200", "teardown, ordered", stock, 0},
	{"namespaces-200", "ordered, less the pods' own order", stock, 1.1},
	{"namespaces-200", "teardown, ordered, a namespace's first pod", "stock, a namespace's first pod", 1},
	{"owner-1000", withFunction, byCollector, 1. / 5},
	{"owner-10000", withFunction, extrapolated, 1. / 10},
	{"services-200", withFunction, byCollector, 1. / 5},
	{"owner-10000", "first delete among 5,000 live pods", "first delete, idle cluster", 2},
	{"owner-10000", "first delete beside it", "the same requests by a bare client", 1.2},
	{"greedy-hooks", "beside 300 polls and 576 hanging hooks", "alone", 2},
	{"held-500", "teardown, 500 held, one second later", "stock, 500 deleted, one second later", 0},
	{"idle-1000", "requests", "", 300},
	{"idle-1000", "memory", "", 60},
	{"idle-1000", "one deletion beside them, 95 in 100", "one deletion alone, 95 in 100", 2},
	{"idle-10000", "requests", "", 300},
	{"idle-10000", "memory", "", 150},
	{"idle-10000", "one deletion beside them, 95 in 100", "one deletion alone, 95 in 100", 2},
	{"idle-10000", "the webhook adds, median", "", 1},
	{"lost-events", "the last of 100 in enforce", "", 45},
	{"lost-events", "the last of 100 in strict", "", 45},
}
