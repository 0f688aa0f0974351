package hook_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/planner"
)

type secret = map[string]string

func requireAuthorization(want string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != want {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
}

func TestCredentialsAsPeopleSaveThem(t *testing.T) {
	for want, keys := range map[string]secret{
		"Basic YWRtaW46aHVudGVyMg==": {"db.username": "admin\n", "db.password": private + "\r\n", "other.token": "x"},
		"ApiKey " + private:          {"db.authorization": "ApiKey " + private + "\n"},
		"Bearer " + private:          {"db.token": "\ufeff" + private + "\n"},
	} {
		f := newFixture(t, requireAuthorization(want))
		f.secret = keys
		f.server.Start()
		mustDrain(t, f.start("path: /drain, credentials: db, until: {path: /status}"))
	}
}

func TestUnusableCredentialsAreNeverSent(t *testing.T) {
	tests := []struct {
		path, want string
		secret     secret
	}{
		{"/drain", "teardown-hooks is missing", nil},
		{"/drain", `has no credentials "db"`, secret{"other.token": private}},
		{"/drain", "needs both db.username and db.password", secret{"db.password": private}},
		{"/drain", "needs both db.tls.crt and db.tls.key", secret{"db.tls.key": private}},
		{"/drain", "remove one", secret{"db.token": private, "db.username": "a", "db.password": private}},
		{"/drain", "both db.token and db.authorization", secret{"db.token": private, "db.authorization": private}},
		{"/drain", "scheme: https", secret{"db.tls.crt": "", "db.tls.key": private}},
		{"/drain", "one line", secret{"db.token": private + "\nX: y"}},
		{"/drain", "under db.ports", secret{"db.token": private, "db.ports": "1, 2"}},
		{"/drain", "under db.ports", secret{"db.token": private, "db.ports": ""}},
		{"/drain/all", "under db.paths", secret{"db.token": private, "db.paths": "/drain"}},
		{"/drain/..;/admin", "under db.paths", secret{"db.token": private, "db.paths": "/drain/*"}},
	}
	for _, tt := range tests {
		t.Run(tt.want, func(t *testing.T) {
			f := newFixture(t, reply(200, ""))
			f.secret = tt.secret
			f.server.Start()
			mustFail(t, f.start("credentials: db, path: "+tt.path), tt.want)
			if got := f.received(); len(got) > 0 {
				t.Errorf("the server got %q", got)
			}
		})
	}
}

func TestCredentialsGoNowhereUntilTheSecretSaysWhere(t *testing.T) {
	t.Parallel()
	const step = "credentials: db, path: '/drain/$(POD_NAME)?now', until: {path: /status}"
	for name, tt := range map[string]struct {
		secret secret
		patch  string
	}{
		"neither key":    {secret{"db.token": private}, `{"db.paths":"/drain/*, /status","db.ports":"PORT"}`},
		"no ports":       {secret{"db.username": "a", "db.password": private, "db.paths": "/*"}, `{"db.ports":"PORT"}`},
		"a misspelt key": {secret{"db.token": private, "db.ports": "PORT", "db.path": "/*"}, `{"db.paths":"/drain/*, /status"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, reply(200, ""))
			f.secret, f.unlimited = tt.secret, true
			if f.secret["db.ports"] != "" {
				f.secret["db.ports"] = f.port()
			}
			f.server.Start()
			patch := strings.ReplaceAll(tt.patch, "PORT", f.port())
			runner := f.start(step)
			mustFail(t, runner, `kubectl patch secret teardown-hooks -n shop --patch '{"stringData":`+patch+`}' `)
			if got := f.received(); len(got) > 0 {
				t.Errorf("the server got %q", got)
			}

			f.change(func() {
				if err := json.Unmarshal([]byte(patch), &f.secret); err != nil {
					t.Error(err)
				}
			})
			eventually(t, "it has drained", func() bool { return runner.Results()[target.UID].Drained })
		})
	}
}

func TestWhichCredentialsNeedLimitsAndTheCommandStaysOneCommand(t *testing.T) {
	calls := hook.Calls{}.With(config.Hook{Path: "/a'$(reboot)'", Unless: &config.Until{Path: "/b%27,/c"}, Until: &config.Until{Exec: config.Command{"d"}}}, 80)
	for key, needs := range map[string]bool{"db.token": true, "db.password": true, "db.authorization": true, "db.tls.key": true, "db.ca.crt": false, "other.token": false} {
		err := hook.Secret{key: nil}.CheckLimits("shop", "db", calls)
		if (err != nil) != needs || needs && !strings.Contains(err.Error(), `'{"stringData":{"db.paths":"/a*, /b*","db.ports":"80"}}'`) {
			t.Errorf("with %s: %v", key, err)
		}
	}
}

func TestSecretsLimitsCoverThePollToo(t *testing.T) {
	f := newFixture(t, reply(200, ""))
	f.secret = secret{"db.token": private, "db.ports": "1," + f.port(), "db.paths": "/drain/*\r\n/status\r\n"}
	f.server.Start()
	mustDrain(t, f.start("credentials: db, path: /drain/$(POD_NAME), until: {path: '/status?full=1'}"))
	mustFail(t, f.start("credentials: db, path: /drain/$(POD_NAME), until: {path: /admin}"), "under db.paths")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	// The PEM holds the certificate and the CA that signed it.
	certificate, key, err := cert.GenerateSelfSignedCertKey(private+".shop.svc", nil, []string{"db.shop.svc", "db-12.shop.svc"})
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		t.Fatal(err)
	}
	ca := string(certificate)
	tests := []struct {
		name, fields, wantFailure string
		secret                    secret
		clientAuth                bool
	}{
		{name: "private CA", fields: "serverName: db.shop.svc", secret: secret{"ca.crt": ca}},
		{name: "the pod's own name", fields: "serverName: $(POD_NAME).$(POD_NAMESPACE).SVC", secret: secret{"ca.crt": ca}},
		{name: "client certificate", fields: "serverName: db.shop.svc, credentials: db", clientAuth: true,
			secret: secret{"ca.crt": "junk", "db.ca.crt": ca, "db.tls.crt": ca, "db.tls.key": string(key)}},
		{name: "no CA", fields: "serverName: db.shop.svc", wantFailure: "unknown authority"},
		{name: "bad CA", secret: secret{"ca.crt": private}, wantFailure: "no PEM certificate under ca.crt"},
		{name: "other name", fields: "serverName: web.shop.svc", secret: secret{"ca.crt": ca}, wantFailure: "another name"},
		{name: "IP not in certificate", secret: secret{"ca.crt": ca}, wantFailure: "set serverName"},
		{name: "bad key", fields: "credentials: db", secret: secret{"db.tls.crt": ca, "db.tls.key": private}, wantFailure: "no matching PEM pair"},
		{name: "no client certificate", fields: "serverName: db.shop.svc", clientAuth: true, secret: secret{"ca.crt": ca}, wantFailure: "refused the handshake"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture(t, reply(200, ""))
			f.secret = tt.secret
			// Under TLS 1.3 a refusal races with the request, and may look like a reset.
			f.server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MaxVersion: tls.VersionTLS12}
			if tt.clientAuth {
				f.server.TLS.ClientAuth = tls.RequireAnyClientCert
				f.server.TLS.VerifyPeerCertificate = func(raw [][]byte, _ [][]*x509.Certificate) error {
					if string(raw[0]) != string(pair.Certificate[0]) {
						t.Error("the client sent another certificate")
					}
					return nil
				}
			}
			f.server.StartTLS()
			if runner := f.start("scheme: https, path: /drain, " + tt.fields); tt.wantFailure == "" {
				mustDrain(t, runner)
			} else {
				mustFail(t, runner, tt.wantFailure)
			}
		})
	}
}

func TestSecretOutlivesItsDeletion(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		requireAuthorization("Bearer "+private)(w, r)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	f.secret = secret{"db.token": private}
	f.server.Start()
	runner := f.runner()
	runner.Prepare(t.Context(), open("db")...)
	f.change(func() { f.secret = nil })
	runner.SyncSteps(drainOf(f.hook("path: /drain, credentials: db")))
	// The fifth attempt comes after the Secret has been looked for again.
	eventually(t, "five attempts have failed", func() bool { return runner.Results()[target.UID].Failures >= 5 })
	mustFail(t, runner, "503")
}

func TestDeletedSecretServesNoLaterTeardown(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string][]planner.TeardownKey{
		"the earlier one is over":       {"db"},
		"the earlier one is still open": {"web", "db"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, requireAuthorization("Bearer "+private))
			f.secret = secret{"db.token": private}
			f.server.Start()
			runner, drain := f.runner(), f.hook("path: /drain, credentials: db")
			runner.Prepare(t.Context(), open("web")...)
			f.change(func() { f.secret = nil })

			runner.Prepare(t.Context(), open(keys...)...)
			runner.SyncSteps(drainOf(drain))
			mustFail(t, runner, "teardown-hooks is missing")
			if got := f.received(); len(got) > 0 {
				t.Errorf("the server got %q", got)
			}

			runner.SyncSteps(planner.Drain{Pod: named("web-0", target.UID), Teardown: "web", Hook: drain})
			if got, want := outcome(t, runner), slices.Contains(keys, "web"); got.Drained != want {
				t.Errorf("the earlier teardown's result = %+v; want drained = %v", got, want)
			}
		})
	}
}

func TestNewTeardownReadsTheSecretHoweverFreshTheLastRead(t *testing.T) {
	f := newFixture(t, requireAuthorization("Bearer "+private))
	f.server.Start()
	runner := f.runner()
	runner.Prepare(t.Context(), open("web")...)
	f.change(func() { f.secret = secret{"db.token": private} })
	runner.Prepare(t.Context(), open("web", "db")...)
	f.change(func() { f.secret = nil })
	runner.SyncSteps(drainOf(f.hook("path: /drain, credentials: db")))
	mustDrain(t, runner)
}

func TestMendedSecretTakesEffect(t *testing.T) {
	t.Parallel()
	f := newFixture(t, requireAuthorization("Bearer right"))
	f.secret = secret{"db.token": "wrong"}
	f.server.Start()
	runner := f.start("path: /drain, credentials: db")
	mustFail(t, runner, "401")
	f.change(func() { f.secret = secret{"db.token": "right"} })
	eventually(t, "it has drained", func() bool { return runner.Results()[target.UID].Drained })
	if result := runner.Results()[target.UID]; result.Failure != "" || result.Failures == 0 {
		t.Errorf("result = %+v; want the failures counted and the last one cleared", result)
	}
}
