package trial

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/exec"

	"teardown/config"
	"teardown/internal/hook"
)

// pods stands for two pods, of which db-0 leads. They serve HTTP on port 80 and HTTPS on 443, and have sh and dbctl.
type pods struct {
	hook.Cluster
	t       *testing.T
	servers map[uint16]*httptest.Server
}

func (p pods) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet || r.URL.Path == "/change" {
		p.t.Errorf("it called %s %s", r.Method, r.URL)
	}
	if r.URL.Path == "/private" && r.Header.Get("Authorization") != "Bearer right" {
		w.WriteHeader(http.StatusUnauthorized)
	}
	_, _ = fmt.Fprintf(w, `{"leads": %t}`, strings.HasPrefix(r.Host, "192.0.2.1:"))
}

func (p pods) Exec(_ context.Context, _, _, _ string, command []string, stdout, _ io.Writer) error {
	switch line := strings.Join(command, " "); {
	case line == "dbctl role":
		_, _ = io.WriteString(stdout, "access denied")
	case command[0] != "sh":
		p.t.Errorf("it ran %s", line)
	case !strings.HasSuffix(line, " dbctl"):
		return exec.CodeExitError{Err: io.EOF, Code: 127}
	}
	return nil
}

func (p pods) Listens(_ context.Context, _ *corev1.Pod, port uint16) (bool, error) {
	return p.servers[port] != nil, nil
}

func (p pods) Dial(ctx context.Context, _ *corev1.Pod, port uint16) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", p.servers[port].Listener.Addr().String())
}

func newTrial(t *testing.T) *Tester {
	t.Helper()
	p := pods{t: t, servers: map[uint16]*httptest.Server{}}
	p.servers[80], p.servers[443] = httptest.NewServer(p), httptest.NewUnstartedServer(p)
	p.servers[443].Config.ErrorLog = log.New(io.Discard, "", 0)
	p.servers[443].StartTLS()
	t.Cleanup(p.servers[80].Close)
	t.Cleanup(p.servers[443].Close)
	trial := &Tester{Hooks: hook.NewPool(p, config.DefaultSettings()), Network: p, Secret: hook.Secret{
		"own.ca.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.servers[443].Certificate().Raw}), "unlimited.token": []byte("right"),
	}}
	for _, name := range []string{"right", "wrong"} {
		trial.Secret[name+".token"], trial.Secret[name+".ports"], trial.Secret[name+".paths"] = []byte(name), []byte("80"), []byte("/*")
	}
	for i := range 2 {
		trial.Pods = append(trial.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("db-", i), Labels: map[string]string{"app": "db"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Ports: []corev1.ContainerPort{{ContainerPort: 81}}}}},
			Status:     corev1.PodStatus{PodIP: fmt.Sprint("192.0.2.", i+1)},
		})
	}
	return trial
}

func mustFind(t *testing.T, trial *Tester, stage, want string) {
	t.Helper()
	document, err := config.Parse(config.Source{Name: config.PolicyName, Data: map[string]string{"rules": "- {name: db, selector: app=db, stages: [{name: all, " + stage + "}]}"}}, config.DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	policy := config.Resolve(nil, []*config.Document{document}, config.DefaultLimits())
	var got strings.Builder
	for _, f := range trial.Run(t.Context(), &policy, trial.Pods) {
		fmt.Fprintf(&got, "%s %v %s\n", f.Verdict, f.Pods, f.Message)
	}
	if !regexp.MustCompile(`\A` + want + `.*\n\z`).MatchString(got.String()) {
		t.Errorf("%s gives\n%swant %s", stage, &got, want)
	}
}

func TestATrialFindsEachMistakeAndCallsNoStep(t *testing.T) {
	t.Parallel()
	const open = `ok \[db-0 db-1\] port 80 is open\n`
	trial := newTrial(t)
	for stage, want := range map[string]string{
		`probe: {port: 80, path: /s, jsonPath: .leads, equals: "true"}`:                                                  open + `ok \[db-0\] .*: yes \(it said "true"\)\nok \[db-1\] .*: no`,
		`probe: {port: 80, path: /s, jsonPath: .leeds, equals: "true"}`:                                                  open + `(FAIL .*nothing at "{.leeds}".*\n?)+`,
		`probe: {exec: [dbctl, role], equals: leader}`:                                                                   `ok .*: no \(it said "access denied"\)\nwarning \[\] none`,
		`drain: {port: 82, path: /change, until: {path: /s}}`:                                                            `FAIL .* port 82 is closed`,
		`drain: {port: 81, path: /change}`:                                                                               `warning .* port 81 is closed, unless`,
		`drain: {port: htpp, path: /change}`:                                                                             `FAIL .* no TCP port named "htpp"`,
		`drain: {exec: [dbctl, leave]}`:                                                                                  `ok .* "dbctl" is there`,
		`drain: {exec: [dbclt, leave]}`:                                                                                  `FAIL .* no program "dbclt"`,
		`drain: {port: 443, scheme: https, path: /change, serverName: example.com}`:                                      `FAIL .* unknown authority`,
		`drain: {port: 443, scheme: https, path: /change, credentials: own}`:                                             `FAIL .* for another name`,
		`drain: {port: 443, scheme: https, path: /change, credentials: own, serverName: example.com, until: {path: /s}}`: `ok .* its certificate is good\n(ok .*: yes.*\n?)+`,
		`drain: {port: 80, path: /change, credentials: absent}`:                                                          `FAIL .* has no credentials "absent"`,
		`drain: {port: 80, path: /change, credentials: unlimited, until: {path: /private}}`:                              `FAIL .*unlimited.paths`,
		`drain: {port: 80, path: /change, credentials: wrong, unless: {path: /private}}`:                                 open + `(FAIL .* 401 .*\n?)+`,
		`drain: {port: 80, path: /change, credentials: right, unless: {path: /private}}`:                                 open + `(ok .*: yes.*\n?)+`,
		`drain: {port: 80, path: /change, capture: {ID: .id}, until: {path: /s/$(ID)}}`:                                  open + `unknown .* only a step's call captures`,
		`drain: {port: 80, path: /change, peer: true, until: {path: /s, jsonPath: .leads, equals: "true"}}`:              open + `ok \[db-0\] .*: no .*\nok \[db-1\] .*: yes`,
	} {
		mustFind(t, trial, stage, want)
	}
}

func TestATrialSaysWhatItMayNotCheck(t *testing.T) {
	t.Parallel()
	trial := newTrial(t)
	trial.SecretHidden, trial.ExecDenied = true, true
	mustFind(t, trial, `probe: {exec: [dbctl, never]}`, `unknown .* you may not run commands`)
	mustFind(t, trial, `drain: {port: 80, path: /change, credentials: right}`, `unknown .* you may not read the Secret`)
}
