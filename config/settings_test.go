package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"teardown/config"
)

func TestSettingsOverrideOnlyWhatIsSet(t *testing.T) {
	t.Setenv("KINDS", " StatefulSet.apps,\r\n Widget.example.com, ")
	t.Setenv("MAX_GRACE", "1h")
	want := config.DefaultSettings()
	want.Kinds, want.MaxGrace = config.Kinds{{Group: "apps", Kind: "StatefulSet"}, {Group: "example.com", Kind: "Widget"}}, time.Hour
	got, err := config.ReadSettings()
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, settings (-want +got):\n%s", err, diff)
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	for name, value := range map[string]string{
		"PORT": "70000", "LOG_LEVEL": "loud", "KUBE_API_QPS": "0", "KINDS": "statefulsets.apps", "SYSTEM_NAMESPACE": "Teardown",
		"K_SINK": "user:secret@sink", "KEEP_AWAKE_URL": "teardown", "REAPER": "perhaps", "MAX_TIMEOUT": "0s", "MAX_GRACE": "long",
		"GATE": "policy", "K_CA_CERTS": "secret", "WEBHOOK_PORT": "8080",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			if _, err := config.ReadSettings(); err == nil || !strings.HasPrefix(err.Error(), name) || strings.Contains(err.Error(), "secret") {
				t.Errorf("error = %v", err)
			}
		})
	}
}
