package policy

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/test/apiserver"
)

func configMap(key, value string) []ConfigMap {
	return []ConfigMap{{Source: config.Source{Namespace: "shop", Name: config.PolicyName, Data: map[string]string{key: value}}}}
}

func TestWhatIsInForceOverTime(t *testing.T) {
	steps := []struct {
		name       string
		after      time.Duration
		configMaps []ConfigMap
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
	configMaps := make([]ConfigMap, config.MaxSources+1)
	for i := range configMaps {
		configMaps[i].Name, configMaps[i].Data = fmt.Sprint("rules-", i), map[string]string{"rules": "[]"}
	}
	inForce := Merge(configMaps, nil, config.DefaultLimits(), time.Unix(1e9, 0))
	if len(inForce.Refusals) != 1 || inForce.Refusals[0].Object.Name != "rules-100" || len(inForce.Documents) != config.MaxSources {
		t.Errorf("%d in force, refused: %v", len(inForce.Documents), inForce.Refusals)
	}
}

// largeRules returns valid rules of about 200 KiB, in fewer bytes than that if aliased.
func largeRules(aliased bool) string {
	selector := strconv.Quote("app in (" + strings.Repeat("a,", 2040) + "b)")
	var text strings.Builder
	fmt.Fprintf(&text, "- {name: first, selector: &s %s, stages: [{name: all}]}\n", selector)
	if aliased {
		selector = "*s"
	}
	for i := range 49 {
		fmt.Fprintf(&text, "- {name: r%d, selector: %s, stages: [{name: all}]}\n", i, selector)
	}
	return text.String()
}

func TestANamespacesPolicyIsBoundedInBytes(t *testing.T) {
	for name, data := range map[string]map[string]string{
		"written out":     {"rules": largeRules(false)},
		"through aliases": {"rules": largeRules(true)},
		"with an example": {"rules": largeRules(false), "_example": strings.Repeat("x", 700<<10)},
	} {
		t.Run(name, func(t *testing.T) {
			client := &kube.Client{Core: apiserver.New(t, "").Core()}
			for name, data := range map[string]map[string]string{"a": data, "b": data, "c": data, "d": {"rules": "[]"}} {
				cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{config.RulesLabel: "true"}}, Data: data}
				if _, err := client.Core.ConfigMaps("shop").Create(t.Context(), cm, metav1.CreateOptions{}); err != nil {
					t.Fatal(err)
				}
			}
			fetched, err := Fetch(t.Context(), client, "shop")
			if err != nil {
				t.Fatal(err)
			}

			inForce := Merge(fetched, nil, config.DefaultLimits(), time.Unix(1e9, 0))

			if fetched[2].Data != nil || fetched[0].Data["_example"] != "" {
				t.Error("the excess or the example was held")
			}
			if len(inForce.Documents) != 3 || len(inForce.Refusals) != 1 || inForce.Refusals[0].Object.Name != "c" || !strings.Contains(inForce.Refusals[0].Message, "512 KiB") {
				t.Errorf("%d in force, refused: %v", len(inForce.Documents), inForce.Refusals)
			}
		})
	}
}

func TestDeletedConfigMapsCountTowardsTheBound(t *testing.T) {
	var inForce InForce
	for i := range 10 {
		source := config.Source{Name: fmt.Sprint("rules-", i), Data: map[string]string{"rules": largeRules(false)}}
		inForce = Merge([]ConfigMap{{Source: source}}, inForce.Kept, config.DefaultLimits(), time.Unix(1e9, 0))
	}
	if len(inForce.Kept) != 2 || !inForce.Unsure {
		t.Errorf("%d are kept; unsure: %v", len(inForce.Kept), inForce.Unsure)
	}
}

func TestAChangeDuringAReadLeavesTheMemoStale(t *testing.T) {
	var memo Memo
	remember := memo.Begin()
	memo.Invalidate()
	remember(InForce{})
	if _, current := memo.Get(); current {
		t.Error("a read that began before the change counts as current")
	}
	memo.Begin()(InForce{})
	if _, current := memo.Get(); !current {
		t.Error("a read after the change does not count")
	}
}

func TestBinaryDataIsRefused(t *testing.T) {
	client := &kube.Client{Core: apiserver.New(t, "").Core()}
	utf16 := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: config.PolicyName}, BinaryData: map[string][]byte{"rules": {0xff, 0xfe, '-', 0}}}
	if _, err := client.Core.ConfigMaps("shop").Create(t.Context(), utf16, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	configMaps, err := Fetch(t.Context(), client, "shop")
	if inForce := Merge(configMaps, nil, config.DefaultLimits(), time.Now()); err != nil || !strings.Contains(fmt.Sprint(inForce.Refusals), "binaryData") {
		t.Errorf("error %v, refusals %v", err, inForce.Refusals)
	}
}
