//go:build e2e

package e2e

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"teardown/config"
	"teardown/test/harness"
)

// TestCommands runs each script in an enforce namespace of its own, $NS, which is
// also its kubeconfig's. The commands of scene see what becomes of the pods.
func TestCommands(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:   filepath.Join("testdata", "cli"),
		Setup: setScene,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			"containers": func(script *testscript.TestScript, _ bool, _ []string) {
				harness.Need(script.Value(sceneKey{}).(*scene).t, harness.Containers)
			},
			"mode":           sceneCommand((*scene).mode),
			"start":          sceneCommand((*scene).start),
			"tenant":         sceneCommand((*scene).tenant),
			"event":          sceneCommand((*scene).event),
			"finalizer":      sceneCommand((*scene).finalizer),
			"terminating":    sceneCommand(func(s *scene, pods []string) { s.ns.WaitTerminating(s.named(pods)...) }),
			"survive":        sceneCommand(func(s *scene, pods []string) { s.ns.MustSurvive(s.named(pods)...) }),
			"in-order":       sceneCommand(func(s *scene, pods []string) { s.ns.MustGoInOrder(harness.OneByOne(s.named(pods)...)...) }),
			"dead":           sceneCommand((*scene).dead),
			"deleted-by":     sceneCommand((*scene).deletedBy),
			"no-replacement": sceneCommand((*scene).noReplacement),
		},
	})
}

// exits CODE PROGRAM [ARG...]
func exits(script *testscript.TestScript, _ bool, args []string) {
	if err := script.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		script.Fatalf("got %v, want the exit code %s", err, args[0])
	}
}

// scene is one script's namespace and pods.
type scene struct {
	t      harness.T
	script *testscript.TestScript
	ns     *harness.Namespace
	// pods are by workload, and each by its own name.
	pods map[string][]*harness.Pod
}

type sceneKey struct{}

func setScene(env *testscript.Env) error {
	t := env.T().(harness.T)
	s := &scene{t: t, ns: harness.NewNamespace(t, config.Enforce, nil), pods: map[string][]*harness.Pod{}}
	env.Values[sceneKey{}] = s
	kubeconfig, err := clientcmd.LoadFromFile(harness.Kubeconfig(t))
	harness.Check(t, err)
	harness.Check(t, clientcmdapi.FlattenConfig(kubeconfig))
	kubeconfig.Contexts[kubeconfig.CurrentContext].Namespace = s.ns.Name
	env.Setenv("NS", s.ns.Name)
	env.Setenv("HOME", env.WorkDir)
	env.Setenv("KUBECONFIG", filepath.Join(env.WorkDir, "kubeconfig"))
	env.Setenv("PATH", filepath.Dir(harness.CLI(t))+string(filepath.ListSeparator)+env.Getenv("PATH"))
	return clientcmd.WriteToFile(*kubeconfig, env.Getenv("KUBECONFIG"))
}

func sceneCommand(run func(*scene, []string)) func(*testscript.TestScript, bool, []string) {
	return func(script *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) == 0 {
			script.Fatalf("the command takes arguments, and no !")
		}
		s := script.Value(sceneKey{}).(*scene)
		s.script = script
		run(s, args)
	}
}

func (s *scene) named(names []string) (pods []*harness.Pod) {
	for _, name := range names {
		if s.pods[name] == nil {
			s.script.Fatalf("no workload or pod %s was started", name)
		}
		pods = append(pods, s.pods[name]...)
	}
	return pods
}

// mode MODE|off
func (s *scene) mode(args []string) { s.ns.SetMode(config.Mode(strings.TrimSuffix(args[0], "off"))) }

// start sts|deploy|ksvc NAME REPLICAS LINGER [LABELS]
func (s *scene) start(args []string) {
	replicas, err := strconv.ParseInt(args[2], 10, 32)
	s.script.Check(err)
	// Its grace is longer than a test waits, so a pod that dies was not left to it.
	w := harness.Workload{Name: args[1], Replicas: int32(replicas), Grace: knativeGrace, Labels: labelled(strings.Join(args[4:], ","))}
	w.Linger, err = time.ParseDuration(args[3])
	s.script.Check(err)
	if w.Linger >= harness.Forever {
		// A simulated pod goes as soon as it is deleted.
		harness.Need(s.t, harness.Containers)
	}
	switch args[0] {
	case "sts":
		s.ns.Create(w.StatefulSet())
	case "deploy":
		s.ns.Create(w.Deployment())
	case "ksvc":
		harness.Need(s.t, harness.Serving)
		s.pods[w.Name] = serve(s.ns, s.ns.Create(w.KnativeService()), int(replicas))
		return
	}
	s.pods[w.Name] = s.ns.WaitPods(w.Selector(), int(replicas))
	for _, pod := range s.pods[w.Name] {
		s.pods[pod.Name] = []*harness.Pod{pod}
	}
}

// tenant VARIABLE VERBS RESOURCES sets the variable to the kubeconfig of a user with these rights in $NS alone.
func (s *scene) tenant(args []string) {
	name := strings.ToLower(args[0])
	s.ns.Kubectl("create", "serviceaccount", name)
	s.ns.Kubectl("create", "role", name, "--verb="+args[1], "--resource="+args[2])
	s.ns.Kubectl("create", "rolebinding", name, "--role="+name, "--serviceaccount="+s.ns.Name+":"+name)
	s.script.Setenv(args[0], harness.KubeconfigFor(s.t, s.ns.Name, name))
}

// event REASON [PART...]
func (s *scene) event(args []string) { s.ns.WaitEvent(args[0], args[1:]...) }

// finalizer KIND/NAME FINALIZER waits until the object has it.
func (s *scene) finalizer(args []string) {
	harness.Eventually(s.t, args[0]+" to get "+args[1], func() bool {
		return strings.Contains(s.ns.Kubectl("get", args[0], "-o", "jsonpath={.metadata.finalizers}"), args[1])
	})
}

// dead POD... requires that they are dead already.
func (s *scene) dead(args []string) {
	for _, pod := range s.named(args) {
		if harness.Has(s.t, harness.Kubelet) && pod.Alive() {
			s.script.Fatalf("%s is alive", pod.Name)
		}
	}
	s.ns.WaitDead(s.named(args)...)
}

// deleted-by function|caller|either GRACE POD...
func (s *scene) deletedBy(args []string) {
	grace, err := strconv.ParseInt(args[1], 10, 64)
	s.script.Check(err)
	for _, pod := range s.named(args[2:]) {
		users := map[string]string{"function": harness.FunctionUser, "caller": harness.AdminUser, "either": harness.FunctionUser}
		if pod.Deletion().User == harness.AdminUser {
			users["either"] = harness.AdminUser
		}
		s.ns.MustBeDeletedBy(users[args[0]], grace, pod)
	}
}

// no-replacement WORKLOAD
func (s *scene) noReplacement(args []string) {
	if seen := s.ns.PodsSeen("app=" + args[0]); len(seen) != len(s.named(args)) {
		s.script.Fatalf("there have been the pods %v", seen)
	}
}
