//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"teardown/internal/hook"
	"teardown/test/harness"
)

// grantExec runs the command that the function's Event gives.
func grantExec(ns *harness.Namespace) {
	ns.Kubectl(strings.Fields(hook.GrantExec(harness.SystemNamespace, ns.Name))[1:]...)
}

// callJSON sends a JSON body, and decodes a 2xx reply unless reply is nil.
func callJSON(ctx context.Context, method, url, body string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s %s: %s: %s", method, url, response.Status, bytes.TrimSpace(text))
	case reply == nil:
		return nil
	}
	return json.Unmarshal(text, reply)
}
