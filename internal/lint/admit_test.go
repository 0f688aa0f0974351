package lint

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/test/apiserver"
)

func TestAPolicyIsCheckedAsItIsWritten(t *testing.T) {
	api := apiserver.New(t, `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: empty}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db-0, namespace: shop, labels: {app: database, teardown.dev/skp: "true"}}, spec: {containers: [{name: main}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: function, namespace: teardown-system}, spec: {containers: [{name: main}]}}
`)
	client, err := kube.NewClient(api.Config(), 1000)
	if err != nil {
		t.Fatal(err)
	}
	admission := NewAdmission(client, config.DefaultSettings())
	const typo = "[{name: db, selector: app=databse}]"
	for _, tt := range []struct{ namespace, key, value, want string }{
		{"shop", "rules", "[{name: db, selector: app=database}]", `^\[\] <nil>$`},
		{"shop", "rules", typo, `^\[Rule db .* matches no pod.*did you mean database\?\)\.\] <nil>$`},
		{"shop", "foreground", "Statefulst", `^\[foreground lists "Statefulst".*\] <nil>$`},
		{"empty", "rules", typo, `^\[\] <nil>$`},
		{"teardown-system", "rules", typo, `^\[\] <nil>$`},
		{"shop", "timout", "5m", `^\[\] .*did you mean "timeout"`},
		{"shop", "timeout", "1000h", `^\[\] timeout: `},
		{"shop", "rules", strings.Repeat("#", config.MaxPolicyBytes+1), `^\[\] .* KiB`},
	} {
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: tt.namespace, Name: config.PolicyName}, Data: map[string]string{tt.key: tt.value}}
		if got := fmt.Sprint(admission.CheckPolicy(t.Context(), cm)); !regexp.MustCompile(tt.want).MatchString(got) {
			t.Errorf("%s: %.60s in %s: got %s, want %s", tt.key, tt.value, tt.namespace, got, tt.want)
		}
	}

	api.Mux.HandleFunc("/api/v1/namespaces/shop/pods", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: config.PolicyName}, Data: map[string]string{"rules": typo}}
	if warnings, err := admission.CheckPolicy(t.Context(), cm); warnings != nil || err != nil {
		t.Errorf("with the pods unreadable, got %v and %v", warnings, err)
	}
}
