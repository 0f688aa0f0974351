package record

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"teardown/internal/cli/manifest"
	"teardown/internal/cli/workload"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	var u unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &u); err != nil {
		t.Fatal(err)
	}
	return &u
}

func TestARecordingKeepsThatAPodWaitsForAQuorumButNotItsCommand(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]bool{"rabbitmq-upgrade -p hunter2 await_online_synchronized_mirror": true, "logout hunter2": false} {
		safe := redact(parse(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: a}, {name: b, lifecycle: {preStop: {exec: {command: [%s]}}}}]}}`, command)))
		pod, err := manifest.ItemOf(safe)
		if err != nil || pod.WaitsForQuorum != want || strings.Contains(fmt.Sprint(safe), "hunter2") {
			t.Errorf("%s is recorded as %v, %v", command, safe, err)
		}
	}
}

func TestARecordingKeepsHowAWorkloadScales(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		`{apiVersion: apps/v1, kind: Deployment, spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}}}}`,
		`{apiVersion: apps/v1, kind: StatefulSet, spec: {podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
 ordinals: {start: 1}, updateStrategy: {rollingUpdate: {partition: 1, maxUnavailable: 2}}}}`,
	} {
		whole := parse(t, text)
		if diff := cmp.Diff(workload.DesiredOf(whole), workload.DesiredOf(redact(whole))); diff != "" {
			t.Errorf("(-whole +recorded):\n%s", diff)
		}
	}
}
