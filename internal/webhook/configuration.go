package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/logging"

	"teardown/config"
)

// publicPath is for a webhook that fails closed, whose errors show its URL to tenants.
const publicPath = "/wait-when-down"

// The gate has one configuration of each of these resources. Deletes come through the
// validating one, and evictions through the mutating one.
var (
	Validating = admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
	Mutating   = admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")
)

// Configuration is a validating or a mutating configuration, less what only the latter has.
type Configuration = admissionv1.ValidatingWebhookConfiguration

// ConfigurationClient is a dynamic client of Validating or Mutating.
type ConfigurationClient interface {
	watcher
	Get(context.Context, string, metav1.GetOptions, ...string) (*unstructured.Unstructured, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*unstructured.Unstructured, error)
}

// GetConfiguration reads the gate's configuration.
func GetConfiguration(ctx context.Context, client ConfigurationClient) (*Configuration, error) {
	found, err := client.Get(ctx, config.GateName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the webhook's configuration: %w", err)
	}
	configuration := &Configuration{}
	return configuration, runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, configuration)
}

// patchOperation is one step of a JSON patch. Unlike an update, a patch keeps the fields that this build does not know.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value"`
}

// register gives each webhook of a configuration the authorities and its path.
func (r *registrar) register(ctx context.Context, client ConfigurationClient, configuration *Configuration, c credentials) error {
	bundle := c.caBundle()
	var patch []patchOperation
	for i, webhook := range configuration.Webhooks {
		service, field := webhook.ClientConfig.Service, fmt.Sprintf("/webhooks/%d/clientConfig/", i)
		if service == nil || service.Namespace != r.namespace || service.Name != config.GateName {
			return fmt.Errorf("the webhook %s does not call the Service %s/%s", webhook.Name, r.namespace, config.GateName)
		}
		if !bytes.Equal(webhook.ClientConfig.CABundle, bundle) {
			patch = append(patch, patchOperation{"add", field + "caBundle", base64.StdEncoding.EncodeToString(bundle)})
		}
		path := publicPath
		if ptr.Deref(webhook.FailurePolicy, admissionv1.Fail) == admissionv1.Ignore {
			path = c.path
		}
		if ptr.Deref(service.Path, "") != path {
			patch = append(patch, patchOperation{"add", field + "service/path", path})
		}
	}
	if len(patch) == 0 {
		return nil
	}
	r.trusted = nil
	body, err := json.Marshal(append(patch, patchOperation{"replace", "/metadata/resourceVersion", configuration.ResourceVersion}))
	if err == nil {
		_, err = client.Patch(ctx, config.GateName, types.JSONPatchType, body, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the %s: %w", configuration.Kind, err)
	}
	logging.FromContext(ctx).Infow("Registered the webhook", "kind", configuration.Kind)
	return nil
}
