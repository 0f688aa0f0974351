package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

// operator takes the finalizers off deleted Buckets, unless its ConfigMap says "paused". It works
// only while it can read that ConfigMap, its Secret and its Service, and renew its Lease.
func operator(terminated context.Context) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(accountDir + "ca.crt")))
	api := kubernetes{
		client:    &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
		namespace: string(must(os.ReadFile(accountDir + "namespace"))),
	}
	for {
		if err := api.cleanUp(); err != nil {
			note("failed")
			note(err.Error())
		}
		select {
		case <-terminated.Done():
			note("sigterm")
			return
		case <-time.After(500 * time.Millisecond):
		}
	}
}

type kubernetes struct {
	client    *http.Client
	namespace string
}

// object has the fields that the operator reads, of any kind or list.
type object struct {
	Metadata struct{ Name, DeletionTimestamp string }
	Data     map[string]string
	Items    []object
}

func (k kubernetes) cleanUp() error {
	const group = "apis/operator.example.com/v1"
	renewal := fmt.Sprintf(`{"spec": {"renewTime": %q}}`, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"))
	if _, err := k.call(http.MethodPatch, "apis/coordination.k8s.io/v1", "leases/operator", renewal); err != nil {
		return err
	}
	for _, needed := range []string{"secrets/operator", "services/operator"} {
		if _, err := k.call(http.MethodGet, "api/v1", needed, ""); err != nil {
			return err
		}
	}
	settings, err := k.call(http.MethodGet, "api/v1", "configmaps/operator", "")
	if err != nil || settings.Data["paused"] == "true" {
		return err
	}
	buckets, err := k.call(http.MethodGet, group, "buckets", "")
	for _, bucket := range buckets.Items {
		if bucket.Metadata.DeletionTimestamp == "" {
			continue
		}
		note("emptied " + bucket.Metadata.Name)
		if _, err := k.call(http.MethodPatch, group, "buckets/"+bucket.Metadata.Name, `{"metadata": {"finalizers": null}}`); err != nil {
			return err
		}
	}
	return err
}

func (k kubernetes) call(method, group, resource, body string) (answer object, _ error) {
	host := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	url := "https://" + host + "/" + group + "/namespaces/" + k.namespace + "/" + resource
	request := must(http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+string(must(os.ReadFile(accountDir+"token"))))
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := k.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s %s: %s", method, resource, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
