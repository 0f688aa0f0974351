package harness

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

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

// Get returns the body of a page that must answer 200.
func Get(t T, url string) string {
	t.Helper()
	body, err := get(t, url)
	Check(t, err)
	return body
}

// Answers reports whether a page answers 200.
func Answers(t T, url string) bool {
	_, err := get(t, url)
	return err == nil
}

func get(t T, url string) (string, error) {
	request, err := http.NewRequestWithContext(lasting(t), http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// Sum adds up the series of a page of metrics whose names and labels match a pattern.
func Sum(t T, page, series string) (sum float64) {
	t.Helper()
	for _, match := range regexp.MustCompile(`(?m)^`+series+` (\S+)$`).FindAllStringSubmatch(page, -1) {
		n, err := strconv.ParseFloat(match[1], 64)
		Check(t, err)
		sum += n
	}
	return sum
}
