package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/kelseyhightower/envconfig"
	"go.uber.org/zap/zapcore"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// DefaultSystemNamespace is where the function is installed unless told otherwise.
const DefaultSystemNamespace = "teardown-system"

const maxQPS = 10000

// Settings are the administrator's choices, read from the environment.
type Settings struct {
	// SystemNamespace is the namespace of the records and of the default policy.
	SystemNamespace string `envconfig:"SYSTEM_NAMESPACE"`
	// Port is the port for events, probes and metrics.
	Port uint16 `envconfig:"PORT"`
	// LogLevel is the least level that is logged: debug, info, warn or error.
	LogLevel zapcore.Level `envconfig:"LOG_LEVEL"`
	// QPS bounds the requests a second to the API server.
	QPS int `envconfig:"KUBE_API_QPS"`
	// Kinds lists the workload kinds, as Kind.group, with commas between.
	Kinds Kinds `envconfig:"KINDS"`
	// Sink is the URL that gets the function's CloudEvents.
	Sink string `envconfig:"K_SINK"`
	// SinkCACerts holds the authorities of an https sink, in PEM. A SinkBinding's trust
	// bundles in /knative-custom-certs and its token in /oidc/token are read too.
	SinkCACerts string `envconfig:"K_CA_CERTS"`
	// KeepAwakeURL is the function's own address, set when it may scale to zero.
	KeepAwakeURL string `envconfig:"KEEP_AWAKE_URL"`
	// Reaper says that the reaper runs, so a terminating pod is deleted again to move its deadline.
	Reaper bool `envconfig:"REAPER"`
	// Gate is what holds pods in enforce namespaces: webhook or none.
	Gate Gate `envconfig:"GATE"`
	// WebhookPort is the webhook's port.
	WebhookPort uint16 `envconfig:"WEBHOOK_PORT"`
	// WebhookTLSSecret names a Secret in which another issuer keeps the webhook's certificate.
	WebhookTLSSecret string `envconfig:"WEBHOOK_TLS_SECRET"`
	Limits
}

// Gate is what holds pods in enforce namespaces.
type Gate string

// The gates. With GateNone only strict namespaces are held, by their admission policy.
const (
	GateNone    Gate = "none"
	GateWebhook Gate = "webhook"
)

// DefaultSettings are the settings of an empty environment.
func DefaultSettings() Settings {
	return Settings{
		SystemNamespace: DefaultSystemNamespace, Port: 8080, QPS: 200, Kinds: DefaultKinds(),
		Gate: GateWebhook, WebhookPort: 10250, Limits: DefaultLimits(),
	}
}

// ReadSettings reads the environment over the defaults.
func ReadSettings() (Settings, error) {
	s := DefaultSettings()
	if err := envconfig.Process("", &s); err != nil {
		var bad *envconfig.ParseError
		if errors.As(err, &bad) {
			return s, fmt.Errorf("%s=%q: %w", bad.KeyName, bad.Value, bad.Err)
		}
		return s, err
	}
	errs := []error{s.Validate(), checkURL("K_SINK", s.Sink), checkURL("KEEP_AWAKE_URL", s.KeepAwakeURL)}
	if len(validation.IsDNS1123Label(s.SystemNamespace)) > 0 {
		errs = append(errs, fmt.Errorf("SYSTEM_NAMESPACE=%q: not a namespace's name", s.SystemNamespace))
	}
	if s.SinkCACerts != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(s.SinkCACerts)) {
		errs = append(errs, errors.New("K_CA_CERTS: holds no certificate in PEM"))
	}
	if s.QPS < 1 || s.QPS > maxQPS {
		errs = append(errs, fmt.Errorf("KUBE_API_QPS=%d: must be from 1 to %d", s.QPS, maxQPS))
	}
	if s.Gate != GateWebhook && s.Gate != GateNone {
		errs = append(errs, fmt.Errorf("GATE=%q: must be %s, or %s with namespaces labelled %s", s.Gate, GateWebhook, GateNone, Strict))
	}
	if s.Gate == GateWebhook && (s.WebhookPort == 0 || s.WebhookPort == s.Port) {
		errs = append(errs, fmt.Errorf("WEBHOOK_PORT=%d: must be a port, and another than PORT", s.WebhookPort))
	}
	return s, errors.Join(errs...)
}

func checkURL(name, value string) error {
	if value == "" {
		return nil
	}
	// The value is left out of the error because a URL can hold a password.
	if u, err := url.Parse(value); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("%s: not an http or https URL", name)
	}
	return nil
}

// Kinds lists workload kinds: those whose pods the gate holds, and which the
// function watches and may delete on its way down to them.
type Kinds []schema.GroupKind

// DefaultKinds are the workload kinds of the chart's defaults.
func DefaultKinds() Kinds {
	var kinds Kinds
	for _, kind := range []string{"StatefulSet", "ReplicaSet", "Deployment", "DaemonSet"} {
		kinds = append(kinds, schema.GroupKind{Group: "apps", Kind: kind})
	}
	for _, kind := range []string{"Job", "CronJob"} {
		kinds = append(kinds, schema.GroupKind{Group: "batch", Kind: kind})
	}
	for _, kind := range []string{"Service", "Configuration", "Revision", "Route"} {
		kinds = append(kinds, schema.GroupKind{Group: "serving.knative.dev", Kind: kind})
	}
	return kinds
}

// UnmarshalText reads a list of Kind.group, separated by commas or spaces.
func (k *Kinds) UnmarshalText(text []byte) error {
	*k = nil
	for name := range strings.FieldsSeq(strings.ReplaceAll(string(text), ",", " ")) {
		if name[0] < 'A' || name[0] > 'Z' || strings.Contains(name, "/") {
			return fmt.Errorf("%q is not written Kind.group, like StatefulSet.apps", name)
		}
		*k = append(*k, schema.ParseGroupKind(name))
	}
	if len(*k) == 0 {
		return errors.New("lists no kind")
	}
	return nil
}
