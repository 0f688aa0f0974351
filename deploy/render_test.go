package deploy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// manifest is a rendered chart, by "Kind/name".
type manifest map[string]*unstructured.Unstructured

func needHelm(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil && os.Getenv("CI") == "" {
		t.Skip("helm is not on PATH; `make test` fetches it")
	}
	// Reading the chart makes `go test` run again when it changes.
	if err := os.CopyFS(t.TempDir(), os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
}

func helmTemplate(t *testing.T, values string, flags ...string) ([]byte, error) {
	t.Helper()
	needHelm(t)
	args := append([]string{"template", "teardown", "chart", "--namespace=teardown-system", "--kube-version=1.30.0", "--values=-"}, flags...)
	cmd := exec.CommandContext(t.Context(), "helm", args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(values), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, errors.Join(err, errors.New(stderr.String()))
	}
	return out, nil
}

func render(t *testing.T, values string, flags ...string) manifest {
	t.Helper()
	out, err := helmTemplate(t, values, flags...)
	if err != nil {
		t.Fatal(err)
	}
	objects := manifest{}
	for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(out)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if object.Object != nil {
			objects[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

// field decodes one part of an object, and fails on a key that T does not have.
func field[T any](t *testing.T, m manifest, name string, path ...string) T {
	t.Helper()
	if m[name] == nil {
		t.Fatalf("%s was not rendered", name)
	}
	part, _, err := unstructured.NestedFieldNoCopy(m[name].Object, path...)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(part)
	if err != nil {
		t.Fatal(err)
	}
	var value T
	if err := yaml.UnmarshalStrict(encoded, &value); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

func pod(t *testing.T, m manifest, name string) corev1.PodTemplateSpec {
	t.Helper()
	return field[corev1.PodTemplateSpec](t, m, name, "spec", "template")
}

func env(t *testing.T, m manifest, name string) map[string]string {
	t.Helper()
	variables := map[string]string{}
	for _, variable := range pod(t, m, name).Spec.Containers[0].Env {
		if variable.ValueFrom != nil {
			t.Errorf("%s takes %s from a reference, which Knative may refuse", name, variable.Name)
		}
		variables[variable.Name] = variable.Value
	}
	return variables
}
