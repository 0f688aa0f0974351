package suggest

import (
	"embed"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	template "github.com/DataDog/datadog-agent/pkg/template/text"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
)

// Each file has the fields of a system, a line of three dashes, and a template of a rule's
// timeout and stages. The template's data and functions are those of a fit.
//
//go:embed systems/*.yaml
var systemFiles embed.FS

type system struct {
	// Names are those of its image, without registry and tag, or of its pods' application label.
	Names []string `yaml:"names"`
	// Ports are the names and the number by which its container declares the port that the rule uses.
	Ports []string `yaml:"ports"`
	// SpansReleases is for a system whose cluster is often several releases, which then share one queue.
	SpansReleases bool `yaml:"spansReleases"`

	name string
	// rule is of a fork of text/template that calls no methods. The original keeps the linker from dropping any, which costs the function memory.
	rule *template.Template
}

// loadSystems panics on a broken file, which any test would show.
func loadSystems() (systems []*system) {
	files, _ := fs.Glob(systemFiles, "systems/*.yaml") // fails only on a bad pattern
	for _, file := range files {
		text, _ := systemFiles.ReadFile(file) // it is in the program
		fields, rule, _ := strings.Cut(string(text), "\n---\n")
		s := &system{name: strings.TrimSuffix(path.Base(file), ".yaml"), rule: template.Must(template.New(file).Funcs(new(fit).functions()).Parse(rule))}
		runtime.Must(yaml.Unmarshal([]byte(fields), s))
		systems = append(systems, s)
	}
	return systems
}

// find returns the container that runs the system. A name alone is not enough, since a proxy or an exporter may share it.
func (s *system) find(w *workload) (corev1.Container, corev1.ContainerPort, bool) {
	for _, container := range w.containers() {
		image, _, _ := strings.Cut(path.Base(container.Image), "@")
		image, _, _ = strings.Cut(image, ":")
		port, declared := findPort(container, s.Ports)
		if declared && (slices.Contains(s.Names, image) || slices.Contains(s.Names, w.application())) {
			return container, port, true
		}
	}
	return corev1.Container{}, corev1.ContainerPort{}, false
}

func findPort(container corev1.Container, namesOrNumbers []string) (corev1.ContainerPort, bool) {
	for _, port := range container.Ports {
		if slices.Contains(namesOrNumbers, port.Name) || slices.Contains(namesOrNumbers, strconv.Itoa(int(port.ContainerPort))) {
			return port, true
		}
	}
	return corev1.ContainerPort{}, false
}
