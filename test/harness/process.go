package harness

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"

	appsv1 "k8s.io/api/apps/v1"

	"teardown/config"
)

// ProcessOptions say how to run the function outside a pod.
type ProcessOptions struct {
	// Args default to "serve --watch".
	Args []string
	// Env has GATE=none unless it says otherwise.
	Env map[string]string
	// Kubeconfig defaults to one with the token of the function's service account.
	Kubeconfig string
	// NoWait returns before the process is Ready.
	NoWait bool
	// Container gives it the process ID 1, so that it takes itself for a restart of any other that had. That needs root.
	Container bool
}

// Process is the function, running as a child of the test.
type Process struct {
	URL string
	PID int

	webhookPort string
	process     *os.Process
	logFile     string
	exited      chan struct{}
}

var processes struct {
	sync.Mutex
	all []*Process
	// standIns do the work of the function's pods where those are simulated.
	standIns []*Process
}

// StartProcess runs the function until the test ends. The API server calls only the
// installed function's webhook, so after Scale(0) nothing is held but strict namespaces.
func (f *Function) StartProcess(options ProcessOptions) *Process {
	f.t.Helper()
	p := startProcess(f.t, options)
	f.t.Cleanup(p.Kill)
	if !options.NoWait {
		p.WaitReady(f.t)
	}
	return p
}

func startProcess(t T, options ProcessOptions) *Process {
	t.Helper()
	if options.Args == nil {
		options.Args = []string{"serve", "--watch"}
	}
	if options.Kubeconfig == "" {
		options.Kubeconfig = KubeconfigFor(t, SystemNamespace, functionName)
	}
	port := FreePort(t)
	p := &Process{URL: "http://127.0.0.1:" + port, logFile: connect(t).newFile(t, "function-*.log"), exited: make(chan struct{})}
	for p.webhookPort = port; p.webhookPort == port; {
		p.webhookPort = FreePort(t)
	}
	log, err := os.Create(p.logFile)
	Check(t, err)
	defer log.Close()

	// With setpriv the child dies even with a test that crashes.
	cmd := exec.CommandContext(lasting(t), "setpriv", append([]string{"--pdeathsig", "KILL", CLI(t)}, options.Args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	if options.Container {
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	}
	cmd.Env = []string{"GATE=" + string(config.GateNone)}
	for name, value := range options.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, "KUBECONFIG="+options.Kubeconfig, "PORT="+port, "WEBHOOK_PORT="+p.webhookPort)
	Check(t, cmd.Start())
	p.process, p.PID = cmd.Process, cmd.Process.Pid
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()

	processes.Lock()
	defer processes.Unlock()
	processes.all = append(processes.all, p)
	return p
}

// FreePort is a port of loopback that nothing listens on.
func FreePort(t T) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(lasting(t), "tcp", "127.0.0.1:0")
	Check(t, err)
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	Check(t, err)
	return port
}

// WaitReady waits until the readiness probe passes.
func (p *Process) WaitReady(t T) {
	t.Helper()
	Eventually(t, "the function's process to be Ready", func() bool {
		if p.hasExited() {
			t.Fatalf("the function exited:\n%s", p.Log())
		}
		_, err := get(t, p.URL+"/health/readiness")
		return err == nil
	})
}

// hasExited reports whether the process has ended.
func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.process.Signal(signal) }

// Kill sends SIGKILL and waits until the process has ended.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Log is what the process has written so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

func standIns() []*Process {
	processes.Lock()
	defer processes.Unlock()
	return slices.Clone(processes.standIns)
}

func stopStandIns() {
	processes.Lock()
	defer processes.Unlock()
	for _, p := range processes.standIns {
		p.Kill()
	}
	processes.standIns = nil
}

// replaceStandIns runs a process for each replica, with the Deployment's arguments
// and literal variables. As in a rolling update, the old ones stop once the new are Ready.
func replaceStandIns(t T, deployment *appsv1.Deployment) {
	t.Helper()
	container := deployment.Spec.Template.Spec.Containers[0]
	options := ProcessOptions{Args: container.Args, Env: map[string]string{}}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			options.Env[variable.Name] = variable.Value
		}
	}
	var started []*Process
	for _, pod := range functionPods(t) {
		options.Env["HOSTNAME"] = pod.Name
		p := startProcess(t, options)
		started = append(started, p)
		p.WaitReady(t)
	}
	if len(started) > 0 && servesWebhook(deployment.Spec.Template.Spec) {
		routeWebhookTo(t, started[0])
		for _, p := range standIns() {
			p.Signal(syscall.SIGCONT)
			p.Signal(syscall.SIGTERM)
		}
		for _, p := range standIns() {
			Eventually(t, "the function's old process to end", p.hasExited)
		}
	}
	stopStandIns()
	processes.Lock()
	defer processes.Unlock()
	processes.standIns = started
}
