package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
)

func configMap(key, value string) []corev1.ConfigMap {
	return []corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: config.PolicyName}, Data: map[string]string{key: value}}}
}

func TestWhatIsInForceOverTime(t *testing.T) {
	steps := []struct {
		name       string
		after      time.Duration
		configMaps []corev1.ConfigMap
		grace      string
		refusal    string
	}{
		{name: "no policy", grace: "0s"},
		{name: "bad from the start", configMaps: configMap("service-grace-periods", "7s"), grace: "pod", refusal: "no grace is shortened"},
		{name: "fixed", configMaps: configMap("service-grace-period", "7s"), grace: "7s"},
		{name: "broken", after: time.Hour, configMaps: configMap("service-grace-period", "soon"), grace: "7s", refusal: "last good content stays"},
		{name: "deleted", after: time.Hour, grace: "7s"},
		{name: "deleted a while ago", after: deletedGovernsFor - time.Second, grace: "7s"},
		{name: "deleted long ago", after: time.Second, grace: "0s"},
	}
	var inForce InForce
	now := time.Unix(1e9, 0)
	for _, step := range steps {
		now = now.Add(step.after)
		inForce = Merge(step.configMaps, inForce.Kept, config.DefaultLimits(), now)
		if got := Resolve(InForce{}, inForce, config.DefaultLimits()).ServiceGrace.String(); got != step.grace {
			t.Errorf("%s: grace %s, want %s", step.name, got, step.grace)
		}
		if got := fmt.Sprint(inForce.Refusals); (len(inForce.Refusals) > 0) != (step.refusal != "") || !strings.Contains(got, step.refusal) {
			t.Errorf("%s: refusals %s, want %q", step.name, got, step.refusal)
		}
	}
}

func TestOneConfigMapTooManyIsRefusedByName(t *testing.T) {
	configMaps := make([]corev1.ConfigMap, config.MaxSources+1)
	for i := range configMaps {
		configMaps[i].Name, configMaps[i].Data = fmt.Sprint("rules-", i), map[string]string{"rules": "[]"}
	}
	inForce := Merge(configMaps, nil, config.DefaultLimits(), time.Unix(1e9, 0))
	if len(inForce.Refusals) != 1 || inForce.Refusals[0].Object.Name != "rules-100" || len(inForce.Documents) != config.MaxSources {
		t.Errorf("%d in force, refused: %v", len(inForce.Documents), inForce.Refusals)
	}
}
