package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

var apiVersionPattern = regexp.MustCompile(`^([a-z0-9.-]+/)?[a-z][a-z0-9-]*$`)

// Manifest is an object, and where it was read.
type Manifest struct {
	*unstructured.Unstructured
	File string
	// node is nil for an object that was read as JSON.
	node *yaml.Node
}

// Read reads YAML or JSON files, and such files in directories. It returns the
// objects of those that it could read, whatever the error.
func Read(paths []string, stdin io.Reader) ([]Manifest, error) {
	var objects []Manifest
	var errs []error
	for _, path := range paths {
		for _, file := range filesAt(path) {
			found, err := readFile(file, stdin)
			objects, errs = append(objects, found...), append(errs, err)
		}
	}
	return objects, errors.Join(errs...)
}

func filesAt(path string) []string {
	entries, err := os.ReadDir(path)
	if err != nil || path == stdinName {
		return []string{path}
	}
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files
}

// file collects the objects of one file.
type file struct {
	name    string
	objects []Manifest
}

func readFile(path string, stdin io.Reader) ([]Manifest, error) {
	text, err := ReadText(path, stdin)
	if err != nil {
		return nil, err
	}
	f := &file{name: path}
	if start := bytes.TrimSpace(text); bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		err = EachJSON(text, f.addJSON)
		// YAML can start with a brace too.
		if asYAML := (&file{name: path}); errors.As(err, new(*json.SyntaxError)) {
			if yamlErr := asYAML.addYAML(text); !errors.Is(yamlErr, errNotYAML) {
				f, err = asYAML, yamlErr
			}
		}
	} else {
		err = f.addYAML(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f.objects, nil
}

func (f *file) addYAML(text []byte) error {
	return EachYAML(text, func(value any, root *yaml.Node) error { return f.add(value, root, nil) })
}

func (f *file) addJSON(encoded json.RawMessage) error {
	var value any
	if err := utiljson.Unmarshal(encoded, &value); err != nil {
		return err
	}
	return f.add(value, nil, nil)
}

// add takes an object, a List or an array. The items of a typed list, such as a
// ConfigMapList, leave out their kind.
func (f *file) add(value any, node *yaml.Node, list *unstructured.Unstructured) error {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		for i, item := range value {
			var itemNode *yaml.Node
			if node != nil && node.Kind == yaml.SequenceNode {
				itemNode = node.Content[i]
			}
			if err := f.add(item, itemNode, list); err != nil {
				return err
			}
		}
		return nil
	case map[string]any:
		u := &unstructured.Unstructured{Object: value}
		if list != nil && u.GetKind() == "" {
			u.SetKind(strings.TrimSuffix(list.GetKind(), "List"))
			u.SetAPIVersion(cmp.Or(u.GetAPIVersion(), list.GetAPIVersion()))
		}
		switch name := strings.ToLower(filepath.Base(f.name)); {
		case u.GetKind() != "":
		case value["Pulled"] != nil || value["Digest"] != nil:
			return nil // Helm prints these ahead of a chart that it has pulled
		case strings.HasPrefix(name, "kustomization."):
			u.SetGroupVersionKind(kustomization.WithVersion("v1beta1"))
		case name == "chart.yaml":
			return errors.New("this is a Helm chart; render it with helm template, and pipe that into -")
		}
		if items, has := value["items"]; has && strings.HasSuffix(u.GetKind(), "List") {
			return f.add(items, Fields(node)["items"], u)
		}
		if err := checkType(u); err != nil {
			return err
		}
		if u.GetName() == "" && u.GetGenerateName() != "" {
			u.SetName(u.GetGenerateName())
		}
		f.objects = append(f.objects, Manifest{Unstructured: u, File: f.name, node: node})
		return nil
	default:
		return errors.New("not a Kubernetes object")
	}
}

// checkType keeps an object whose type is misspelled from passing for one of no interest.
func checkType(u *unstructured.Unstructured) error {
	if u.GetKind() == "" || u.GetAPIVersion() == "" {
		return errors.New("not a Kubernetes object: it needs an apiVersion and a kind")
	}
	if !apiVersionPattern.MatchString(u.GetAPIVersion()) {
		return fmt.Errorf("%.60q is not an apiVersion; write it like apps/v1", u.GetAPIVersion())
	}
	for _, known := range knownKinds {
		if u.GetKind() != known.Kind && strings.EqualFold(u.GetKind(), known.Kind) {
			return fmt.Errorf("the kind %q is written %s", u.GetKind(), known.Kind)
		}
	}
	return nil
}
