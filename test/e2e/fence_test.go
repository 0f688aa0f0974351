//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

// fenceFixtures are objects to try things on. No pod is ever scheduled, and the
// owner is alive, so the running function has no reason to touch any of them.
const fenceFixtures = `
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: teardown-hooks}}
  - {apiVersion: v1, kind: Secret, metadata: {name: private}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
  - apiVersion: v1
    kind: Service
    metadata: {name: web, finalizers: [example.com/theirs]}
    spec: {clusterIP: None, selector: {app: web}}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db}
    spec:
      serviceName: db
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec: &unscheduled
          schedulerName: none
          containers: [{name: main, image: none}]
  - {apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: *unscheduled}
`

// attempt is a kubectl command line, and what its refusal says, or "" if it is allowed.
type attempt struct{ command, refusal string }

const (
	byRBAC          = "cannot "
	notOptedIn      = "only in namespaces labelled"
	onlyFinalizers  = "changes nothing but its own finalizers"
	onlyCost        = "changes nothing of a pod but"
	lowerCost       = "annotate pod db-0 controller.kubernetes.io/pod-deletion-cost=-2147483648"
	createsNothing  = "creates nothing but Events and its own records"
	addKeep         = `patch service web --type=json -p [{"op":"add","path":"/metadata/finalizers/-","value":"teardown.dev/keep"}]`
	addForeground   = `patch statefulset db --type=merge -p {"metadata":{"finalizers":["teardown.dev/foreground"]}}`
	dropFirstOnWeb  = `patch service web --type=json -p [{"op":"remove","path":"/metadata/finalizers/0"}]`
	dropSecondOnWeb = `patch service web --type=json -p [{"op":"remove","path":"/metadata/finalizers/1"}]`
)

// patchWithCost lowers a pod's deletion cost, and changes more of its metadata or of the rest.
func patchWithCost(metadata, rest string) string {
	return `patch pod db-0 -p {"metadata":{"annotations":{"controller.kubernetes.io/pod-deletion-cost":"-2147483648"}` + metadata + `}` + rest + `}`
}

func fencedNamespace(t *testing.T, mode config.Mode) *harness.Namespace {
	t.Helper()
	ns := harness.NewNamespace(t, mode, nil)
	ns.Apply(fenceFixtures)
	ns.Kubectl("wait", "--for=jsonpath={.status.replicas}=1", "statefulset/db", "--timeout=90s")
	return ns
}

// tryAsFunction makes each attempt with the function's own token. Writes are dry
// runs, which pass through authorization and admission like real ones.
func tryAsFunction(t *testing.T, ns *harness.Namespace, attempts ...attempt) {
	t.Helper()
	kubeconfig := harness.KubeconfigFor(t, harness.SystemNamespace, "teardown")
	for _, a := range attempts {
		args := append(strings.Fields(a.command), "--kubeconfig="+kubeconfig)
		if args[0] != "get" {
			args = append(args, "--dry-run=server")
		}
		out, err := ns.TryKubectl(args...)
		switch {
		case a.refusal == "" && err != nil:
			t.Errorf("%s was refused: %v %s", a.command, err, out)
		case a.refusal != "" && (err == nil || !strings.Contains(err.Error()+out, a.refusal)):
			t.Errorf("%s: got %v %s; want a refusal with %q", a.command, err, out, a.refusal)
		}
	}
}

func TestFenceWhereOptedIn(t *testing.T) {
	t.Parallel()
	ns := fencedNamespace(t, config.Enforce)
	tryAsFunction(t, ns,
		attempt{"delete pod db-0", ""},
		attempt{"delete pod db-0 --cascade=orphan", ""},
		attempt{lowerCost, ""},
		attempt{patchWithCost("", ""), ""},
		attempt{addKeep, ""},
		attempt{addForeground, ""},
		attempt{"get secret teardown-hooks", ""},

		attempt{"delete pod bare", "only what has an owner"},
		attempt{"delete statefulset db", "only what has an owner"},
		attempt{dropFirstOnWeb, onlyFinalizers},
		attempt{strings.Replace(addKeep, "teardown.dev", "example.com", 1), onlyFinalizers},
		attempt{"label service web new=label", onlyFinalizers},
		attempt{`patch service web -p {"spec":{"selector":{"app":"db"}}}`, onlyFinalizers},
		attempt{`patch statefulset db -p {"metadata":{"finalizers":["teardown.dev/foreground"]},"spec":{"replicas":0}}`, onlyFinalizers},
		attempt{`patch statefulset db -p {"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"gone","uid":"1"}]}}`, onlyFinalizers},

		attempt{"label pod db-0 new=label", onlyCost},
		attempt{"annotate pod db-0 controller.kubernetes.io/pod-deletion-cost=0", onlyCost},
		attempt{lowerCost + " new=annotation", onlyCost},
		attempt{patchWithCost(`,"labels":{"app":null}`, ""), onlyCost},
		attempt{patchWithCost(`,"finalizers":["teardown.dev/keep"]`, ""), onlyCost},
		attempt{patchWithCost("", `,"spec":{"activeDeadlineSeconds":1}`), onlyCost},
		attempt{"get secret private", byRBAC},
		attempt{"get secrets", byRBAC},
		attempt{"create configmap new", byRBAC},
		attempt{"delete configmap settings", byRBAC},
		attempt{"delete service web", byRBAC},
		attempt{"label namespace " + ns.Name + " new=label", byRBAC},
	)
}

func TestFenceAdmitsTheKeepLabelOnlyWithItsFinalizer(t *testing.T) {
	t.Parallel()
	ns := fencedNamespace(t, config.Enforce)
	ns.Kubectl("label", "service", "web", "theirs=label")
	uid := ns.Kubectl("get", "service", "web", "--output=jsonpath={.metadata.uid}")
	keep := func(labels string) string {
		return `patch service web --type=merge -p {"metadata":{"finalizers":["example.com/theirs","teardown.dev/keep"],"labels":{` + labels + `}}}`
	}
	label := `"teardown.dev/keep":"` + uid + `"`
	harness.Eventually(t, "the Service's EndpointSlice", func() bool { return len(endpointSlices(ns, "web")) > 0 })
	tryAsFunction(t, ns,
		attempt{keep(label), ""},
		attempt{keep(`"teardown.dev/keep":"other"`), onlyFinalizers},
		attempt{keep(label + `,"new":"label"`), onlyFinalizers},
		attempt{keep(label + `,"theirs":"changed"`), onlyFinalizers},
		attempt{keep(label + `,"theirs":null`), onlyFinalizers},
		attempt{"label service web teardown.dev/keep=" + uid, onlyFinalizers},
		attempt{"label statefulset db teardown.dev/keep=", onlyFinalizers},
		attempt{"delete endpointslice " + endpointSlices(ns, "web")[0].GetName(), "only the EndpointSlices of a Service that it kept"},
	)
}

func TestFenceHoldsWithWiderRBAC(t *testing.T) {
	t.Parallel()
	ns := fencedNamespace(t, config.Enforce)
	ns.Kubectl("create", "rolebinding", "too-wide", "--clusterrole=cluster-admin", "--serviceaccount=teardown-system:teardown")
	harness.Eventually(t, "the binding to apply", func() bool {
		_, err := ns.TryKubectl("auth", "can-i", "create", "secrets", "--as="+harness.FunctionUser)
		return err == nil
	})
	tryAsFunction(t, ns,
		attempt{"label pod db-0 new=label", onlyCost},
		attempt{`patch pod db-0 --subresource=status -p {"status":{"phase":"Failed"}}`, onlyCost},
		attempt{"scale statefulset db --replicas=0", onlyFinalizers},
		attempt{"run new --image=none", createsNothing},
		attempt{"create configmap new", createsNothing},
		attempt{"delete secret private", "only what has an owner"},
		attempt{"label namespace " + ns.Name + " new=label", onlyFinalizers},
		attempt{"delete namespace " + ns.Name, notOptedIn},
	)
}

func TestFenceWhereNotOptedIn(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]config.Mode{"unlabelled": config.Off, "observe": config.Observe} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := fencedNamespace(t, mode)
			tryAsFunction(t, ns,
				attempt{"delete pod db-0", notOptedIn},
				attempt{addKeep, notOptedIn},
				attempt{lowerCost, notOptedIn},
				attempt{addForeground, notOptedIn},
				attempt{dropFirstOnWeb, onlyFinalizers},
			)

			event := attempt{"create -f " + eventFile(t, ns.Name), ""}
			if mode == config.Off {
				event.refusal = "writes Events only in"
			}
			tryAsFunction(t, ns, event)
		})
	}
}

func TestFenceLetsOwnFinalizersGoAnywhere(t *testing.T) {
	t.Parallel()
	ns := fencedNamespace(t, config.Off)
	ns.Kubectl(strings.Fields(addKeep)...)
	tryAsFunction(t, ns, attempt{dropSecondOnWeb, ""}, attempt{dropFirstOnWeb, onlyFinalizers})
}

func TestFenceAtHome(t *testing.T) {
	t.Parallel()
	const home = " --namespace=teardown-system"
	tryAsFunction(t, harness.NewNamespace(t, config.Off, nil),
		attempt{"create -f " + eventFile(t, harness.SystemNamespace) + home, ""},
		attempt{"get configmaps" + home, ""},
		attempt{"create configmap not-a-record" + home, createsNothing},
		attempt{"delete configmap config-teardown" + home, notOptedIn},
		attempt{"create -f " + recordFile(t, "a-record") + home, ""},
		attempt{"replace -f " + recordFile(t, config.PolicyName) + home, onlyFinalizers},
		attempt{"delete pods --selector=app.kubernetes.io/name=teardown" + home, notOptedIn},
	)
}

func eventFile(t *testing.T, namespace string) string {
	t.Helper()
	return objectFile(t, "kind: Event\nmetadata: {name: note}\ninvolvedObject: {kind: Pod, name: bare, namespace: "+namespace+"}")
}

func recordFile(t *testing.T, name string) string {
	t.Helper()
	return objectFile(t, "kind: ConfigMap\nmetadata: {name: "+name+", labels: {teardown.dev/stored: policy}}")
}

func objectFile(t *testing.T, object string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "object.yaml")
	harness.Check(t, os.WriteFile(path, []byte("apiVersion: v1\n"+object), 0o600))
	return path
}
