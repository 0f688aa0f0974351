package harness

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
)

const (
	functionPackage = "./cmd/teardown"
)

// memo does a piece of work once for each key in a test run.
type memo struct {
	sync.Mutex
	results map[string]func() (string, error)
}

func (m *memo) do(key string, work func() (string, error)) (string, error) {
	m.Lock()
	if m.results == nil {
		m.results = map[string]func() (string, error){}
	}
	if m.results[key] == nil {
		m.results[key] = sync.OnceValues(work)
	}
	result := m.results[key]
	m.Unlock()
	return result()
}

var binaries, images memo

// CLI is the path of the built teardown command.
func CLI(t T) string {
	t.Helper()
	binary, err := connect(t).build(lasting(t), functionPackage)
	Check(t, err)
	return binary
}

// build compiles a main package into a folder named after the binary's digest, where
// no later build changes it.
func (c *cluster) build(ctx context.Context, pkg string) (string, error) {
	return binaries.do(pkg, func() (string, error) {
		name := path.Base(pkg)
		lock, err := c.flock("build-"+name, syscall.LOCK_EX)
		if err != nil {
			return "", err
		}
		defer lock.Close()
		latest := filepath.Join(c.dir, "bin", "latest", name)
		if _, err := run(ctx, "", "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", latest, pkg); err != nil {
			return "", err
		}
		content, err := os.ReadFile(latest)
		if err != nil {
			return "", err
		}
		binary := filepath.Join(c.dir, "bin", fmt.Sprintf("%.6x", sha256.Sum256(content)), name)
		if _, err := os.Stat(binary); err == nil {
			return binary, nil
		}
		return binary, errors.Join(os.MkdirAll(filepath.Dir(binary), 0o700), os.WriteFile(binary, content, 0o700))
	})
}

// Image builds a main package, given as "./dir" from the top of the checkout, into an
// image that the cluster can run. Its entry point is /ko-app/NAME. On a cluster of the
// user's own, ko pushes it to KO_DOCKER_REPO.
func Image(t T, pkg string) string {
	t.Helper()
	c, ctx := connect(t), lasting(t)
	image, err := images.do(pkg, func() (string, error) {
		switch {
		case c.simulated:
			return "dev.local/" + path.Base(pkg) + ":simulated", nil
		case c.features[Kubelet]:
			return c.load(ctx, pkg)
		case os.Getenv("KO_DOCKER_REPO") == "":
			return "", errors.New("set KO_DOCKER_REPO to a registry that the cluster of E2E_KUBECONFIG pulls from")
		default:
			out, err := run(ctx, "", "ko", "build", pkg)
			return strings.TrimSpace(out), err
		}
	})
	Check(t, err)
	return image
}

func (c *cluster) load(ctx context.Context, pkg string) (string, error) {
	binary, err := c.build(ctx, pkg)
	if err != nil {
		return "", err
	}
	// Knative asks no registry about a tag under dev.local.
	image := "dev.local/" + path.Base(pkg) + ":" + filepath.Base(filepath.Dir(binary))
	loaded := binary + ".loaded"
	if _, err := os.Stat(loaded); err == nil {
		return image, nil
	}
	if err := clusterScript(ctx, "image", image, binary); err != nil {
		return "", err
	}
	return image, os.WriteFile(loaded, nil, 0o600)
}

var koImage = regexp.MustCompile(`ko://teardown(/[\w/-]+)`)

// Manifest replaces each ko://teardown/... reference with an image of that package.
func Manifest(t T, yaml string) string {
	t.Helper()
	return koImage.ReplaceAllStringFunc(yaml, func(reference string) string {
		return Image(t, "."+koImage.FindStringSubmatch(reference)[1])
	})
}
