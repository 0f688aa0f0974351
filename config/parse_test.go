package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
)

type data = map[string]string

func parse(t *testing.T, namespace, name string, values data) *config.Document {
	t.Helper()
	document, err := config.Parse(config.Source{Namespace: namespace, Name: name, Data: values}, config.DefaultLimits())
	if err != nil {
		t.Fatalf("Parse: %v", err)
	}
	return document
}

func policyOf(t *testing.T, values data) config.Policy {
	t.Helper()
	return config.Resolve(nil, []*config.Document{parse(t, "shop", config.PolicyName, values)}, config.DefaultLimits())
}

// mustRefuse checks that the ConfigMap is refused, in words that hold each of want.
func mustRefuse(t *testing.T, name string, values data, want ...string) {
	t.Helper()
	document, err := config.Parse(config.Source{Name: name, Data: values}, config.DefaultLimits())
	if err == nil || document != nil {
		t.Fatalf("Parse = %v, %v; want only an error", document, err)
	}
	for _, part := range want {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q lacks %q", err, part)
		}
	}
}

func TestEveryKeyAsPeopleTypeIt(t *testing.T) {
	want := config.Policy{
		ServiceGrace:     config.GraceOf(30 * time.Second),
		StatefulSetOrder: config.Ordinal,
		StatefulSetBatch: 3,
		StatefulSetGrace: config.GraceOf(90 * time.Second),
		Timeout:          time.Hour,
		OnTimeout:        config.TimeoutKill,
		OnRecreate:       config.RecreateRelease,
		Foreground:       []schema.GroupKind{{Kind: "Deployment", Group: "apps"}, {Kind: "sts"}},
		Limits:           config.DefaultLimits(),
	}
	for name, values := range map[string]data{
		"clean": {
			"service-grace-period": "30s", "statefulset-order": "ordinal", "statefulset-batch": "3",
			"statefulset-grace-period": "1m30s", "timeout": "1h", "on-timeout": "kill", "on-recreate": "release",
			"foreground": "Deployment.apps, sts", "recipes": "", "rules": "", "_example": "anything: [",
		},
		"saved on Windows": {
			"service-grace-period": "\ufeff30s\r\n", "statefulset-order": "ordinal\r\n", "statefulset-batch": "3\r\n",
			"statefulset-grace-period": "90s\r\n", "timeout": "60m\r\n", "on-timeout": "kill\r\n", "on-recreate": "release\r\n",
			"foreground": "\ufeffDeployment.apps\r\nsts\r\n", "recipes": "\r\n", "rules": "\ufeff# none yet\r\n",
		},
		"typed loosely": {
			"Service-Grace-Period": " 30 ", "statefulSetOrder": "ORDINAL", "statefulset_batch": "3 ",
			"statefulset-grace-period": "1 min 30 S", "TIMEOUT": "1 hour", "on-timeout": "Kill", "on-recreate": "\u00a0Release",
			"foreground": "- Deployment.Apps # web\n- sts\n- deployment.apps\n", "recipes": "[]", "rules": "[]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := policyOf(t, values)
			if len(got.Origins) != len(config.Keys()) {
				t.Errorf("origins = %v; want one for each key", got.Origins)
			}
			got.Origins = nil
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("policy (-want +got):\n%s", diff)
			}
		})
	}
}

func TestBadValueNamesKeyAndFix(t *testing.T) {
	tests := []struct{ key, value, want string }{
		{"statefulset-ordr", "ordinal", `unknown key "statefulset-ordr"; did you mean "statefulset-order"?`},
		{"colour", "red", "use one of service-grace-period, statefulset-order"},
		{"statefulset-order", "reverse-ordnal", `did you mean "reverse-ordinal"?`},
		{"statefulset-batch", "0", "from 1 to 10000"},
		{"statefulset-batch", "1,5", "whole number"},
		{"statefulset-batch", "10001", "MAX_BATCH"},
		{"service-grace-period", "-1s", `like 30s, 5m or 1h30m, or "pod"`},
		{"statefulset-grace-period", "13h", "ceiling of 12h; lower it, or ask for a higher MAX_GRACE"},
		{"timeout", `"5m"`, `"\"5m\"" is not a duration`},
		{"timeout", "5m\u200b", `"5m\u200b" is not a duration`},
		{"timeout", "", "not a duration"},
		{"timeout", "0", "the least is 1s"},
		{"timeout", "1.000", "not a duration"},
		{"timeout", "1 30", "not a duration"},
		{"timeout", "1:30", "not a duration"},
		{"timeout", "99999999999999999999", "not a duration"},
		{"timeout", "25h", "MAX_TIMEOUT"},
		{"timeout", "\x1b[2J" + strings.Repeat("x", 1000), `"\x1b[2Jxxx`},
		{"on-timeout", "force", "use one of release, kill"},
		{"on-recreate", "finnish", `did you mean "finish"?`},
		{"foreground", "apps/v1/Deployment", "KIND.GROUP"},
		{"foreground", "a b c d e f g h i j k l m n o p q r s t u", "MAX_FOREGROUND_KINDS"},
		{"recipes", "flink, celebron", `did you mean "celeborn"?`},
	}
	for _, tt := range tests {
		t.Run(tt.key, func(t *testing.T) {
			mustRefuse(t, config.PolicyName, data{"_example": "", tt.key: tt.value}, tt.key, tt.want)
		})
	}
}

func TestRefusesWhatIsAmbiguousOrMisplaced(t *testing.T) {
	mustRefuse(t, config.PolicyName, data{"timeout": "1m", "Timeout": "2m"}, "timeout: it is given twice")
	mustRefuse(t, config.PolicyName, data{"timeout": "x", "on-timeout": "y"}, "timeout: \"x\"", "on-timeout: unknown")
	mustRefuse(t, "etl-rules", data{"timeout": "1m"}, "timeout: ", "move this key to the ConfigMap config-teardown")
}

func TestGraceOnTheWire(t *testing.T) {
	for text, want := range map[string]int64{"0s": 1, "0": 1, "1": 1, "1.5": 2, "1500ms": 2, "2m": 120, "Pod": 0} {
		grace, err := config.ParseGrace(text, config.DefaultLimits())
		if err != nil {
			t.Fatal(err)
		}
		if got, set := grace.Seconds(); got != want || set != (want != 0) {
			t.Errorf("%q is sent as %d, %t; want %d", text, got, set, want)
		}
	}
}

func TestEmptySelectorMatchesNothing(t *testing.T) {
	if (config.Selector{}).Matches(data{"app": "db"}) || (config.Selector{}).Matches(nil) {
		t.Error("the zero selector matches")
	}
	for _, text := range []string{"", " \r\n", `""`, ","} {
		if _, err := config.ParseSelector(text); err == nil {
			t.Errorf("ParseSelector(%q) succeeded", text)
		}
	}
}

func TestLimitsValidate(t *testing.T) {
	limits := config.DefaultLimits()
	if err := limits.Validate(); err != nil {
		t.Errorf("the defaults are refused: %v", err)
	}
	limits.MaxHookRequests = 0
	if err := limits.Validate(); err == nil || !strings.Contains(err.Error(), "MAX_HOOK_REQUESTS") {
		t.Errorf("Validate = %v; want it to name MAX_HOOK_REQUESTS", err)
	}
}

func TestDurationsMayHaveDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"1d": 24 * time.Hour, "2 days": 48 * time.Hour, "1d 12h": 36 * time.Hour, "1.5d": 0, "12h1d": 0} {
		if got, err := config.ParseGrace(text, config.Limits{MaxGrace: 100 * time.Hour}); (err != nil) != (want == 0) || (err == nil && got != config.GraceOf(want)) {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
}
