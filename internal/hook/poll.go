package hook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"

	"teardown/config"
)

// poll asks the pod once whether it has drained.
func poll(ctx context.Context, hook config.Hook, pod Endpoint) (bool, error) {
	r := request{method: http.MethodGet, path: hook.Until.Path}
	var reply bytes.Buffer
	err := r.send(ctx, hook, pod, &reply)
	if hook.Until.Equals == nil && errors.Is(err, statusError(http.StatusServiceUnavailable)) {
		return false, nil // with no value to compare, this is how a pod says "not yet"
	}
	if err != nil {
		return false, r.describe(hook, err)
	}
	drained, err := satisfies(reply.Bytes(), *hook.Until)
	return drained, r.describe(hook, err)
}

// satisfies reports whether the reply has the awaited value, and no other, at the path.
func satisfies(reply []byte, until config.Until) (bool, error) {
	if until.Equals == nil {
		return true, nil
	}
	if until.JSONPath == "" {
		return strings.TrimSpace(string(reply)) == *until.Equals, nil
	}
	var document any
	if json.Unmarshal(reply, &document) != nil {
		return false, errors.New("the reply is not JSON; without jsonPath, the whole reply is compared")
	}
	values, ok := find(document, until.JSONPath)
	if !ok {
		return false, fmt.Errorf("the reply has nothing at %q", until.JSONPath)
	}
	for _, value := range values {
		if value != *until.Equals {
			return false, nil
		}
	}
	return len(values) > 0, nil
}

// find returns strings as they are, and other values as JSON.
func find(document any, expression string) (values []string, ok bool) {
	// The library walks by reflection, and both its inputs are a tenant's. A panic
	// here would end every namespace's teardowns.
	defer func() { ok = recover() == nil && ok }()
	path := jsonpath.New("")
	if path.Parse(expression) != nil {
		return nil, false
	}
	results, err := path.FindResults(document)
	if err != nil || len(results) != 1 {
		return nil, false
	}
	for _, result := range results[0] {
		text, isText := result.Interface().(string)
		if !isText {
			encoded, _ := json.Marshal(result.Interface()) // it was JSON a moment ago
			text = string(encoded)
		}
		values = append(values, text)
	}
	return values, true
}
