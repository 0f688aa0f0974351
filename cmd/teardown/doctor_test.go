package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func eventingObject(group, kind, spec string) string {
	return fmt.Sprintf(`{apiVersion: %s.knative.dev/v1, kind: %s, metadata: {namespace: teardown-system, name: teardown}, spec: {%s},
 status: {conditions: [{type: Ready, status: "True"}]}}`, group, kind, spec)
}

func TestDoctorMissesAPingOnlyOnceItWasDue(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		ping     string
		readyFor time.Duration
		received int
		want     string
	}{
		{`schedule: "*/5 * * * *"`, 10 * time.Minute, 0, `FAIL +events: .* the ping of 2030-01-01T11:55:00Z`},
		{`schedule: "*/5 * * * *"`, 4 * time.Minute, 0, `unknown events: no event has come`},
		{`schedule: "*/5 * * * *"`, 10 * time.Minute, 2, `ok +events: the function has had 2 events`},
		{`schedule: "@daily"`, 11 * time.Hour, 0, `unknown events: no event has come`},
		{`schedule: "0 20 * * *", timezone: Asia/Tokyo`, 2 * time.Hour, 0, `FAIL +events: .* the ping of 2030-01-01T11:00:00Z`},
		{`schedule: "0 0 30 2 *"`, time.Hour, 2, `FAIL +events: .* never comes round`},
	} {
		c := newCluster(t, functionPod(noon.Add(-tt.readyFor)),
			eventingObject("eventing", "Broker", ""), eventingObject("eventing", "Trigger", ""),
			eventingObject("sources", "ApiServerSource", ""), eventingObject("sources", "PingSource", tt.ping))
		c.Mux.HandleFunc("/api/v1/namespaces/teardown-system/pods/{pod}/proxy/metrics", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "teardown_events_received_total{result=\"queued\"} %d\nteardown_events_received_total{result=\"refused\"} 7\n", tt.received)
		})
		c.run("doctor").mustEnd(1, "^"+tt.want)
	}
}

func TestDoctorTellsARestartingSourceFromABrokenOne(t *testing.T) {
	t.Parallel()
	for condition, want := range map[string][]string{
		`"Unknown", reason: DeploymentUpdating`:       {`^warning events: ApiServerSource teardown is restarting`, `!FAIL +events`},
		`"False", reason: MinimumReplicasUnavailable`: {`^FAIL +events: ApiServerSource teardown is not Ready: MinimumReplicasUnavailable`},
	} {
		source := strings.Replace(eventingObject("sources", "ApiServerSource", ""), `"True"`, condition, 1)
		c := newCluster(t, functionPod(noon), eventingObject("eventing", "Broker", ""), eventingObject("eventing", "Trigger", ""), source)
		c.run("doctor").mustEnd(1, want...)
	}
}

func TestDoctorChecksTheReinstallPolicy(t *testing.T) {
	t.Parallel()
	const policy = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: teardown-reinstall}}`
	binding := func(action string) string {
		return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: teardown-reinstall}, spec: {validationActions: [` + action + `]}}`
	}
	for want, objects := range map[string][]string{
		`ok +reinstall:`:                            {policy, binding("Deny")},
		`FAIL +reinstall: .* denies nothing`:        {policy, binding("Warn")},
		`FAIL +reinstall: .*Binding .* is missing`:  {policy},
		`unknown reinstall: there is no Validating`: nil,
	} {
		newCluster(t, objects...).run("doctor").mustEnd(1, "^"+want)
	}
}

func TestDoctorNamesWhatIsWrongAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, policyOf("timout: 5m"), setOf("db"), podOf("db-0"))
	c.Forbid("GET /validatingadmissionpolicies")
	before := len(c.History(0))
	c.run("doctor").mustEnd(1, `^FAIL +function: it has no pod`, `^FAIL +policies: .*did you mean "timeout"`, `^unknown fence: .*forbidden`, `!(ok|FAIL) +(fence|reinstall):`, `^FAIL +hold: .* went through`)
	if changes := c.History(before); len(changes) > 0 {
		t.Errorf("changed %v", changes[0].Object)
	}
}

func TestDoctorFindsAMisnamedPolicyByItsKeys(t *testing.T) {
	t.Parallel()
	c := newCluster(t, strings.Replace(policyOf("statefulset-order: ordinal"), "config-teardown", "policy", 1))
	c.run("doctor").mustEnd(1, "^warning rules: ConfigMap policy is no policy")
}

func TestDoctorHoldsRulesAgainstLivePods(t *testing.T) {
	t.Parallel()
	const (
		secret   = `{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: teardown-hooks}, data: {db.token: eA==, db.ports: ODA=, db.paths: L2E=}}`
		open     = `{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: teardown-hooks}, data: {db.token: eA==}}`
		isolated = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop, name: deny}, spec: {}}`
		unused   = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: other, name: deny}, spec: {}}`
	)
	for _, tt := range []struct{ step, object, want string }{
		{`{port: 80, path: /a, credentials: db}`, secret, `warning rules: .*declares other ports, and not 80`},
		{`{port: http, path: /a}`, open, `ok +rules: 1 rule`},
		{`[{port: 80, path: /a/$(POD_NAME), credentials: db}, {port: 81, path: /b, credentials: db}]`, open,
			`FAIL +rules: .*kubectl patch secret teardown-hooks -n shop --patch '{"stringData":{"db.paths":"/a/\*, /b","db.ports":"80, 81"}}'`},
		{`{when: eviction, port: http, path: /a, until: {path: /b}}`, "", `warning rules: .*eviction may take 30m.*cluster autoscaler`},
		{`{port: htpp, path: /a}`, "", `FAIL +rules: .* pod db-0: .*no TCP port named "htpp".*did you mean http`},
		{`{port: 1, path: /a}`, "", `warning rules: .*declares other ports, and not 1`},
		{`{port: http, path: /a, credentials: db}`, "", `FAIL +rules: .*the Secret teardown-hooks is missing`},
		{`{port: 80, path: /a, credentials: db, until: {path: /b}}`, secret, `FAIL +rules: .*"/b".*does not list this path`},
		{`{port: http, path: /a}`, isolated, `warning rules: .*the NetworkPolicy deny isolates`},
		{`{exec: [a], container: db}`, "", `FAIL +rules: .*no container named "db"`},
		{`{exec: [a]}`, "", `FAIL +rules: .*kubectl create rolebinding teardown-exec --clusterrole=teardown-exec --serviceaccount=teardown-system:teardown -n shop`},
	} {
		c := newCluster(t, policyOf(`rules: "- {name: db, selector: app=db, stages: [{name: all, drain: `+tt.step+`}]}"`), setOf("db"), podOf("db-0"), tt.object, unused)
		c.Mux.HandleFunc("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"status": {"allowed": false}}`)
		})
		c.run("doctor").mustEnd(1, "^"+tt.want)
		if tt.step == `{exec: [a]}` {
			c.run("doctor -A").mustEnd(1, `^FAIL +rules: a rule of shop runs commands.*\n +fix: kubectl create rolebinding teardown-exec .* -n shop`)
			c.run("plan statefulset/db --strict").mustEnd(1, "^Warning: .*kubectl create rolebinding")
		}
		c.mustHaveCalled()
	}
}
