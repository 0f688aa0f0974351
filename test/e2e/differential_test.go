//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"teardown/config"
	"teardown/test/harness"
	"teardown/test/ownergraph"
)

const (
	// graphsPerPolicy seeds in a row share a policy, and so a namespace.
	graphsPerPolicy = 100
	// parallelBatches keeps the machine busy while some batches wait out a timeout.
	// With many more, a small machine starves the function until its gate opens.
	parallelBatches = 6
	graphTimeout    = 6 * time.Second
	graphMaxHold    = 10 * time.Second
	// richSeed begins six graphs that have every trait between them.
	richSeed = "24820"
)

// The same random graphs are built and deleted with the function and without it. The same
// objects must survive, and the audit log must show each pod going as its policy asks.
// GRAPHS says how many, and SEED where to begin. In a long run, removed kinds fill the collector's queue
// of retries. If the unlabelled namespace is the one that is behind, run that batch alone.
func TestDifferential(t *testing.T) {
	hooks := newGraphHooks(t)
	count, seed := numberFromEnv(t, "GRAPHS", "6"), numberFromEnv(t, "SEED", richSeed)
	total := &tally{began: time.Now(), traits: map[string]int{}}
	var batches errgroup.Group
	batches.SetLimit(parallelBatches)
	for end := seed + count; seed < end; {
		from, to := seed, min(end, (seed/graphsPerPolicy+1)*graphsPerPolicy)
		batches.Go(func() error {
			passed := t.Run(fmt.Sprint("from-", from), func(t *testing.T) { compareWithStock(t, newBatch(from, to, hooks), total) })
			t.Logf("SEED=%d GRAPHS=%d is over (passed: %v). So far, %v", from, to-from, passed, total)
			return nil
		})
		seed = to
	}
	harness.Check(t, batches.Wait())
	t.Logf("Of %d graphs, %v Graphs with each trait: %v", count, total, total.traits)
	if total.deletes == 0 {
		t.Error("the function deleted nothing, so the collector was compared with itself")
	}
}

func numberFromEnv(t *testing.T, name, otherwise string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), otherwise), 10, 64)
	if err != nil {
		t.Fatalf("%s must be a whole number: %v", name, err)
	}
	return n
}

// tally sums up the batches that passed.
type tally struct {
	sync.Mutex
	began                                      time.Time
	graphs, deletes, drained, ordered, excused int
	traits                                     map[string]int
}

func (total *tally) add(b *batch, deletes int, verdicts []ownergraph.Verdict) {
	total.Lock()
	defer total.Unlock()
	total.graphs += len(b.graphs)
	total.deletes += deletes
	for n, verdict := range verdicts {
		total.drained += verdict.Drained
		total.ordered += verdict.Ordered
		total.excused += verdict.Excused
		for _, trait := range b.graphs[n].Traits(b.policy) {
			total.traits[trait]++
		}
	}
}

func (total *tally) String() string {
	total.Lock()
	defer total.Unlock()
	return fmt.Sprintf("%d passed in %v. The function made %d deletes; %d pods were drained, %d waited their turn, and %d shortfalls had a cause.",
		total.graphs, time.Since(total.began).Round(time.Second), total.deletes, total.drained, total.ordered, total.excused)
}

// batch is the graphs of one policy.
type batch struct {
	policy *ownergraph.Policy
	graphs []*ownergraph.Graph
	hooks  *graphHooks
}

func newBatch(from, to uint64, hooks *graphHooks) *batch {
	b := &batch{policy: ownergraph.RandomPolicy(from/graphsPerPolicy, hooks.maxHold, graphTimeout), hooks: hooks}
	// However slow the machine, this rule then has no excuse.
	b.policy.Rules[0].Timeout = ownergraph.Ample
	for seed := from; seed < to; seed++ {
		g := ownergraph.Random(seed, b.policy)
		for i := range g.Nodes {
			b.shortenWaits(g, i)
		}
		b.graphs = append(b.graphs, g)
	}
	return b
}

// shortenWaits keeps a pod that others would wait for in vain away from the long limits.
func (b *batch) shortenWaits(g *ownergraph.Graph, i int) {
	node := &g.Nodes[i]
	if node.Health == ownergraph.Endless {
		node.Health = ownergraph.Failing
	}
	owns := slices.ContainsFunc(g.Nodes, func(other ownergraph.Node) bool { return other.Owners.Has(i) })
	if node.Health == ownergraph.Failing || node.Foreign || owns {
		delete(node.Labels, ownergraph.Narrow)
	}
	if b.policy.Holds(*node) && b.policy.MaxHold > graphMaxHold {
		node.Health = ownergraph.Healthy
	}
}

func compareWithStock(t *testing.T, b *batch, total *tally) {
	t.Helper()
	stock, labelled := buildGraphs(t, config.Off, b), buildGraphs(t, config.Enforce, b)
	labelled.awaitReady()
	for step := range ownergraph.MaxSteps {
		awaitCollector(stock.ns)
		stock.take(step)
		labelled.take(step)
		// The model only tells when there is nothing more to wait for. What fails or has a
		// foreign finalizer stays so meanwhile: only a timeout can end the wait for it.
		mustClear(t, func() string { return cmp.Or(labelled.differences(stock, step), stock.differences(labelled, step)) })
	}
	mustClear(t, labelled.stillHeld)
	labelled.provokeReconcile()
	if found := labelled.differences(stock, ownergraph.MaxSteps); found != "" {
		t.Fatal(found)
	}

	// Audit entries and Events come a little after what they tell of.
	verdicts := make([]ownergraph.Verdict, len(b.graphs))
	mustClear(t, func() string {
		var found strings.Builder
		for n, history := range labelled.histories() {
			if verdicts[n] = ownergraph.Judge(b.graphs[n], b.policy, history); len(verdicts[n].Faults) > 0 {
				fmt.Fprintf(&found, "%s\n%v%v\n", strings.Join(verdicts[n].Faults, "\n"), b.graphs[n], history)
			}
		}
		return found.String()
	})
	total.add(b, len(slices.DeleteFunc(labelled.ns.Deletes(""), func(r harness.Request) bool {
		return r.User != harness.FunctionUser || strings.HasPrefix(r.Name, "canary")
	})), verdicts)
	stock.ns.ForgetRequests()
	labelled.ns.ForgetRequests()
}

// mustClear waits until there is no complaint, for as long as the complaint keeps changing.
func mustClear(t *testing.T, complaint func() string) {
	t.Helper()
	began := time.Now()
	last, since := "", began
	for found := complaint(); found != ""; found = complaint() {
		if found != last {
			last, since = found, time.Now()
		} else if time.Since(since) > harness.Patience {
			t.Fatal(found)
		}
		// Each look lists every object, and a long wait is for a timeout.
		time.Sleep(min(time.Second+time.Since(began)/2, 8*time.Second))
	}
}

// differences describes the graphs that are not as the model predicts, beside the other copy of them.
func (b *builtGraphs) differences(other *builtGraphs, step int) string {
	var found strings.Builder
	var theirs []ownergraph.State
	for n, state := range b.states() {
		g := b.graphs[n]
		predicted := g.Steps[min(step, len(g.Steps)-1)].Outcome
		if state.Outcome() == predicted {
			continue
		}
		if theirs == nil {
			theirs = other.states()
		}
		fmt.Fprintf(&found, "%s, and %s: after step %d of\n%v%s has\n%s%s has\n%sand the model predicts\n%s\n", ownergraph.Survivors, ownergraph.HoldsEnd,
			step+1, g, b.title(), g.Describe(state), other.title(), g.Describe(theirs[n]), g.Describe(predicted))
	}
	return found.String()
}

// stillHeld names the deleted objects that have a finalizer of the function's.
func (b *builtGraphs) stillHeld() string {
	var found strings.Builder
	for n, state := range b.states() {
		for i, o := range state {
			if o.Phase == ownergraph.Terminating && (o.Waits || o.Kept) {
				fmt.Fprintf(&found, "%s: #%d keeps the function's finalizer in\n%v\n", ownergraph.HoldsEnd, i, b.graphs[n])
			}
		}
	}
	return found.String()
}
