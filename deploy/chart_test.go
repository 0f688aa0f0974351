package deploy

import (
	"maps"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"teardown/config"
)

const everything = `
reaper: {enabled: true}
monitoring: {alerts: true, dashboard: true, podMonitor: true}
imagePullSecrets: [{name: pull}]
scheduling: {priorityClassName: high}
`

func TestManifestsMatchTheChart(t *testing.T) {
	t.Parallel()
	needHelm(t)
	for _, command := range [][]string{{"./render.sh", "--check"}, {"helm", "lint", "--strict", "chart"}} {
		if out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", command, err, out)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		`variant: knativ`: "variant",
		`gate: off`:       "gate",
		`gate: policy`:    "teardown.dev/mode=strict, and then set gate=none",
		`{gate: none, certManager: {enabled: true}}`: "needs gate=webhook",
		`scaletozero: true`:                          "scaletozero",
		`image: ""`:                                  "image",
		`replicas: 0`:                                "replicas",
		`sink: example.com`:                          "sink",
		`policy: {timout: 5m}`:                       "timout",
		`ceilings: {MAX_GRACE: 1d}`:                  "MAX_GRACE",
		`ceilings: {MAX_BATCH: 0}`:                   "MAX_BATCH",
		`kinds: []`:                                  "at least one entry with the role workload",
		`extraKinds: [{apiVersion: a.b/v1, kind: A, resource: as, roles: [owner]}]`:      "roles",
		`extraKinds: [{apiVersion: a.b/v1, kind: A, resource: "*", roles: [workload]}]`:  "resource",
		`extraKinds: [{apiVersion: a.b/v1, kind: "A'", resource: a, roles: [workload]}]`: "kind",
		`{variant: func, eventing: {apiServerSources: false}}`:                           "watch for itself",
		`{variant: knative, scaleToZero: true, eventing: {apiServerSources: false}}`:     "watch for itself",
		`hostNetwork: true`: "another ports.webhook",
		`{hostNetwork: true, ports: {webhook: 10260}, variant: knative}`: "needs variant=standalone",
		`ports: {webhook: 8080}`:   "must differ",
		`ports: {webhook: 443}`:    "webhook",
		`uninstallWaitSeconds: 4m`: "uninstallWaitSeconds",
		`scaleToZero: true`:        "needs variant=knative",
		`{variant: knative, scaleToZero: true, eventing: {ping: {enabled: false}}}`: "needs the PingSource",
		`{variant: knative, scaleToZero: true, eventing: {enabled: false}}`:         "needs the PingSource",
	} {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			if _, err := helmTemplate(t, values); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		})
	}
}

func TestKubernetesWithoutAdmissionPoliciesIsRefused(t *testing.T) {
	t.Parallel()
	if _, err := helmTemplate(t, "", "--kube-version=1.29.9"); err == nil || !strings.Contains(err.Error(), ">=1.30") {
		t.Errorf("got %v, want an error that names 1.30", err)
	}
}

func grants(t *testing.T, m manifest, role, group string) map[string][]string {
	t.Helper()
	verbs := map[string][]string{}
	for _, rule := range field[[]rbacv1.PolicyRule](t, m, role, "rules") {
		if slices.Contains(rule.APIGroups, group) {
			for _, resource := range rule.Resources {
				name := strings.Join(append([]string{resource}, rule.ResourceNames...), "/")
				verbs[name] = append(verbs[name], rule.Verbs...)
			}
		}
	}
	return verbs
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestOneListOfKindsRendersEverything(t *testing.T) {
	t.Parallel()
	const values = `
variant: knative
kinds: [{apiVersion: example.com/v1, kind: Pack, resource: packs, roles: [workload]}]
extraKinds:
  - {apiVersion: example.com/v2, kind: Herd, resource: herds, roles: [foreground]}
  - {apiVersion: example.com/v1, kind: Cub, resource: cubs, roles: [descendant]}
  - {apiVersion: example.com/v1, kind: Den, resource: dens, roles: [deletable]}
`
	m := render(t, values)
	equal(t, "KINDS", "Pack.example.com", env(t, m, "Service/teardown")["KINDS"])
	equal(t, "the function's rights", map[string][]string{
		"packs": {"get", "list", "watch", "delete"},
		"herds": {"get", "list", "watch", "delete", "patch"},
		"dens":  {"get", "list", "watch", "delete"},
		"cubs":  {"get", "list", "watch"},
	}, grants(t, m, "ClusterRole/teardown", "example.com"))
	reads := []string{"get", "list", "watch"}
	equal(t, "its rights on the owners that scale and roll", map[string][]string{"statefulsets": reads, "replicasets": reads, "deployments": reads},
		grants(t, m, "ClusterRole/teardown", "apps"))
	equal(t, "its rights on budgets", map[string][]string{"poddisruptionbudgets": reads}, grants(t, m, "ClusterRole/teardown", "policy"))
	equal(t, "the sources' rights", map[string][]string{"packs": {"get", "list", "watch"}},
		grants(t, m, "ClusterRole/teardown-source", "example.com"))

	gate := field[admissionv1.ValidatingAdmissionPolicySpec](t, m, "ValidatingAdmissionPolicy/teardown-gate", "spec")
	for kind, held := range map[string]bool{"example.com/v1/Pack": true, "Herd": false, "Cub": false, "Den": false, "StatefulSet": false, "routes": false} {
		equal(t, "the gate mentions "+kind, held, strings.Contains(gate.String(), kind))
	}

	pack, herd := metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Pack"}, metav1.TypeMeta{APIVersion: "example.com/v2", Kind: "Herd"}
	const source = "ApiServerSource/teardown-example-com"
	equal(t, "the source", []metav1.TypeMeta{pack}, field[[]metav1.TypeMeta](t, m, source, "spec", "resources"))
	equal(t, "the source, where Herd is served", []metav1.TypeMeta{pack, herd},
		field[[]metav1.TypeMeta](t, render(t, values, "--api-versions=example.com/v2"), source, "spec", "resources"))
}

func TestClusterAPIIsWatchedAtItsNewestServedVersion(t *testing.T) {
	t.Parallel()
	const old, current = "cluster.x-k8s.io/v1beta1", "cluster.x-k8s.io/v1beta2"
	for served, want := range map[string]string{old: old, current: current, old + "," + current: current} {
		equal(t, "the source, where the cluster serves "+served,
			[]metav1.TypeMeta{{APIVersion: want, Kind: "MachineDeployment"}, {APIVersion: want, Kind: "MachineSet"}},
			field[[]metav1.TypeMeta](t, render(t, "variant: knative", "--api-versions="+served), "ApiServerSource/teardown-cluster-x-k8s-io", "spec", "resources"))
	}
}

func TestRightsOnCoreKinds(t *testing.T) {
	t.Parallel()
	m := render(t, everything)
	equal(t, "the function, everywhere", map[string][]string{
		"namespaces":             {"get", "list", "watch"},
		"configmaps":             {"get", "list", "watch"},
		"pods":                   {"get", "list", "watch", "delete", "patch"},
		"pods/eviction":          {"create"},
		"services":               {"get", "list", "watch", "patch"},
		"events":                 {"create", "patch"},
		"secrets/teardown-hooks": {"get"},
	}, grants(t, m, "ClusterRole/teardown", ""))
	equal(t, "the function, at home", map[string][]string{
		"configmaps": {"create", "update", "delete"}, "secrets/teardown-gate": {"get", "watch", "update"},
	}, grants(t, m, "Role/teardown", ""))
	equal(t, "the uninstall Job, on pods", []string{"get", "list", "watch", "delete", "patch"}, grants(t, m, "ClusterRole/teardown-release", "")["pods"])
	equal(t, "the reaper", map[string][]string{"pods": {"list", "watch"}, "namespaces": {"get"}}, grants(t, m, "ClusterRole/teardown-reaper", ""))
}

func TestEachVariantNeedsOnlyItsOwnAPIs(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		`variant: standalone`:                                     nil,
		`{variant: knative, eventing: {enabled: false}}`:          {"Service/teardown"},
		`{variant: knative, eventing: {apiServerSources: false}}`: {"Broker/teardown", "PingSource/teardown", "Service/teardown", "Trigger/teardown"},
		`variant: knative`: {
			"ApiServerSource/teardown-apps", "ApiServerSource/teardown-batch", "ApiServerSource/teardown-namespaces",
			"ApiServerSource/teardown-serving-knative-dev", "Broker/teardown", "PingSource/teardown", "Service/teardown", "Trigger/teardown",
		},
	} {
		m := render(t, values)
		maps.DeleteFunc(m, func(_ string, object *unstructured.Unstructured) bool {
			group := object.GroupVersionKind().Group
			return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
		})
		equal(t, "custom resources with "+values, want, slices.Sorted(maps.Keys(m)))
	}
}

// The gate would take any other Ready pod of that name for the function.
func TestOnlyTheFunctionsPodIsNamedTeardown(t *testing.T) {
	t.Parallel()
	m := render(t, everything)
	for name, want := range map[string]string{
		"Deployment/teardown": "teardown", "DaemonSet/teardown-reaper": "teardown-reaper", "Job/teardown-release": "teardown-release", "Job/teardown-wait": "teardown-wait",
	} {
		equal(t, name, want, pod(t, m, name).Labels["app.kubernetes.io/name"])
		equal(t, name+"'s pull secret", "pull", pod(t, m, name).Spec.ImagePullSecrets[0].Name)
	}
}

func TestTheFunctionWatchesWhereNoSourceDoes(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		`variant: knative`: {"serve"},
		`{variant: knative, eventing: {apiServerSources: false}}`: {"serve", "--watch"},
	} {
		equal(t, "the arguments with "+values, want, pod(t, render(t, values), "Service/teardown").Spec.Containers[0].Args)
	}
}

func TestScaleToZero(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][2]string{
		`variant: knative`:                      {"2", ""},
		`{variant: knative, scaleToZero: true}`: {"0", "http://teardown.teardown-system.svc.cluster.local"},
	} {
		m := render(t, values)
		equal(t, "min-scale and KEEP_AWAKE_URL with "+values, want, [2]string{
			pod(t, m, "Service/teardown").Annotations["autoscaling.knative.dev/min-scale"], env(t, m, "Service/teardown")["KEEP_AWAKE_URL"],
		})
	}
}

func TestReaperIsOffByDefault(t *testing.T) {
	t.Parallel()
	off, on := render(t, ""), render(t, everything)
	if off["DaemonSet/teardown-reaper"] != nil {
		t.Error("the reaper is installed by default")
	}
	equal(t, "REAPER by default", "", env(t, off, "Deployment/teardown")["REAPER"])
	equal(t, "REAPER", "true", env(t, on, "Deployment/teardown")["REAPER"])
	equal(t, "the reaper's ports", 0, len(pod(t, on, "DaemonSet/teardown-reaper").Spec.Containers[0].Ports))
}

func TestReaperMountsTheDistributionsSocket(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ version, value, want string }{
		{"v1.34.1", "", "/run/containerd/containerd.sock"},
		{"v1.34.1+k0s", "", "/run/k0s/containerd.sock"},
		{"v1.34.1+rke2r1", "", "/run/k3s/containerd/containerd.sock"},
		{"v1.34.1+k0s", "/run/crio/crio.sock", "/run/crio/crio.sock"},
	} {
		m := render(t, everything, "--kube-version="+tt.version, "--set=reaper.runtimeSocket="+tt.value)
		equal(t, "the socket on "+tt.version, tt.want, pod(t, m, "DaemonSet/teardown-reaper").Spec.Volumes[0].HostPath.Path)
	}
}

func TestEveryCeilingReachesTheFunction(t *testing.T) {
	t.Parallel()
	examples := map[reflect.Kind]string{reflect.Int64: "1h30m", reflect.Int: "1000000", reflect.Bool: "true"}
	values, want := "ceilings:\n", map[string]string{}
	for limit := range reflect.TypeFor[config.Limits]().Fields() {
		name := limit.Tag.Get("envconfig")
		want[name] = examples[limit.Type.Kind()]
		values += "  " + name + ": " + want[name] + "\n"
	}
	got := env(t, render(t, values), "Deployment/teardown")
	maps.DeleteFunc(got, func(name, _ string) bool { return want[name] == "" })
	equal(t, "ceilings", want, got)
	equal(t, "a quoted number", "5", env(t, render(t, `ceilings: {MAX_BATCH: "5"}`), "Deployment/teardown")["MAX_BATCH"])
}

func TestEveryPolicyKeyReachesTheConfigMap(t *testing.T) {
	t.Parallel()
	values, want := "policy:\n", map[string]string{}
	for _, key := range config.Keys() {
		want[string(key)] = "a \"b\"\n<c>"
		values += "  " + string(key) + `: "a \"b\"\n<c>"` + "\n"
	}
	equal(t, "strings", want, field[map[string]string](t, render(t, values), "ConfigMap/config-teardown", "data"))

	typed := render(t, `policy: {statefulset-batch: 2, service-grace-period: 0, rules: [{name: a, selector: b=c}]}`)
	equal(t, "numbers and lists", map[string]string{"statefulset-batch": "2", "service-grace-period": "0", "rules": "- name: a\n  selector: b=c\n"},
		field[map[string]string](t, typed, "ConfigMap/config-teardown", "data"))
}

func TestAnotherNamespace(t *testing.T) {
	t.Parallel()
	for _, variant := range []string{"standalone", "knative"} {
		out, err := helmTemplate(t, everything, "--namespace=elsewhere", "--set=variant="+variant)
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(string(out), "teardown-system") {
			t.Errorf("%s still names teardown-system", variant)
		}
	}
}
