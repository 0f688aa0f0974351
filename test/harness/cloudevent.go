package harness

import (
	"net/http"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// SourceEvent is the request that an ApiServerSource in Resource mode makes of an "add",
// "update" or "delete".
func SourceEvent(t T, url, verb string, object *Object) *http.Request {
	t.Helper()
	e := event.New()
	e.SetID(string(uuid.NewUUID()))
	e.SetSource("https://10.96.0.1:443")
	e.SetType("dev.knative.apiserver.resource." + verb)
	e.SetExtension("apiversion", object.GetAPIVersion())
	e.SetExtension("kind", object.GetKind())
	e.SetExtension("namespace", object.GetNamespace())
	e.SetExtension("name", object.GetName())
	Check(t, e.SetData(event.ApplicationJSON, object))
	request, err := cehttp.NewHTTPRequestFromEvent(t.Context(), url, e)
	Check(t, err)
	return request
}
