//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"teardown/config"
	"teardown/internal/cli/replay"
	"teardown/test/harness"
)

const stagedPolicy = `
- name: etl
  selector: part-of=etl
  settle: 1m
  stages:
    - {name: workers, selector: role=worker, order: ordinal, grace: 20s}
    - {name: boss, grace: 7s}`

// TestReplayPredictsTheCluster records deletes where the function does nothing,
// replays them under a policy, and only then makes the same deletes under that policy.
func TestReplayPredictsTheCluster(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	const secret = "hunter2"
	policy := harness.Policy{config.KeyRules: stagedPolicy}
	populate := func(ns *harness.Namespace) (owners []*harness.Object, going, staying []*harness.Pod) {
		worker, boss, orphan := slowDatabase("worker", 2), slowDatabase("boss", 1), slowDatabase("orphan", 1)
		worker.Labels, boss.Labels, orphan.Labels = labelled("part-of=etl,role=worker"), labelled("part-of=etl"), labelled("part-of=etl")
		worker.Env, worker.Annotations = map[string]string{"PASSWORD": secret}, map[string]string{"kubectl.kubernetes.io/last-applied-configuration": secret}
		owners = []*harness.Object{ns.Create(orphan.StatefulSet()), ns.Create(boss.StatefulSet()), ns.Create(worker.StatefulSet())}
		return owners, append(ns.WaitPods(worker.Selector(), 2), ns.WaitPods(boss.Selector(), 1)...), ns.WaitPods(orphan.Selector(), 1)
	}
	uninstall := func(ns *harness.Namespace, owners []*harness.Object) {
		ns.DeleteWith(owners[0], "Orphan")
		ns.WaitGone(owners[0])
		ns.Delete(owners[1])
		ns.Delete(owners[2])
	}

	rehearsal := harness.NewNamespace(t, config.Off, policy)
	owners, going, _ := populate(rehearsal)
	events, state := recordWhile(t, rehearsal, len(going), func() { uninstall(rehearsal, owners) })
	if bytes.Contains(events, []byte(secret)) || bytes.Contains(state, []byte(secret)) {
		t.Error("the recording gives a secret away")
	}
	// The replay is of the same namespace, opted in.
	predicted := predictedDeletes(t, events, bytes.Replace(state, []byte(`"kubernetes.io/metadata.name"`), []byte(`"`+config.ModeLabel+`": "enforce", "kubernetes.io/metadata.name"`), 1))

	ns := harness.NewNamespace(t, config.Enforce, policy)
	owners, going, staying := populate(ns)
	uninstall(ns, owners)
	ns.MustGoInOrder(harness.OneByOne(going...)...)
	ns.MustSurvive(staying...)
	var actual []string
	for _, request := range ns.Deletes("pods") {
		if request.User == harness.FunctionUser && request.Grace != nil {
			actual = append(actual, fmt.Sprintf("%s %ds", request.Name, *request.Grace))
		}
	}
	if diff := cmp.Diff(predicted, actual); diff != "" || len(actual) != len(going) {
		t.Errorf("the function deleted %v (-predicted +actual):\n%s", actual, diff)
	}
}

// recordWhile runs `teardown record` from before act until so many pods are gone.
func recordWhile(t *testing.T, ns *harness.Namespace, pods int, act func()) (events, state []byte) {
	t.Helper()
	statePath := filepath.Join(t.TempDir(), "state.json")
	record := exec.CommandContext(t.Context(), harness.CLI(t), "record", "--kubeconfig", harness.Kubeconfig(t), "-n", ns.Name, "--state", statePath, "--duration", harness.Patience.String())
	stdout, err := record.StdoutPipe()
	harness.Check(t, err)
	record.Stderr = t.Output()
	harness.Check(t, record.Start())
	harness.Eventually(t, "the state to be written", func() bool {
		state, _ = os.ReadFile(statePath)
		return json.Valid(state)
	})
	act()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		events = append(append(events, lines.Bytes()...), '\n')
		if line := lines.Text(); strings.Contains(line, "resource.delete") && strings.Contains(line, `"kind":"Pod"`) {
			if pods--; pods == 0 {
				harness.Check(t, record.Process.Signal(os.Interrupt))
			}
		}
	}
	harness.Check(t, record.Wait())
	return events, state
}

func predictedDeletes(t *testing.T, events, state []byte) (deletes []string) {
	t.Helper()
	statePath := filepath.Join(t.TempDir(), "state.json")
	harness.Check(t, os.WriteFile(statePath, state, 0o600))
	command := exec.CommandContext(t.Context(), harness.CLI(t), "replay", "-", "--state", statePath, "-o", "json")
	command.Stdin, command.Stderr = bytes.NewReader(events), t.Output()
	timeline, err := command.Output()
	harness.Check(t, err)
	t.Logf("the replay:\n%s", timeline)
	for line := range bytes.Lines(timeline) {
		var action replay.Action
		harness.Check(t, json.Unmarshal(line, &action))
		if action.Action == replay.Delete && action.Kind == "Pod" {
			deletes = append(deletes, fmt.Sprintf("%s %ds", action.Name, action.GraceSeconds))
		}
	}
	return deletes
}
