package harness

import (
	"os"
	"path/filepath"
	"strings"
)

// Release is an earlier commit of the project, built for the test cluster's node.
type Release struct {
	// Image runs its function.
	Image string
	// Chart is the path of its chart.
	Chart string
	// Manifest is its deploy/standalone.yaml, with Image in it.
	Manifest string
}

// BuildRelease builds a commit of the checkout's history in CLUSTER_CACHE.
func BuildRelease(t T, commit string) Release {
	t.Helper()
	Need(t, Kubelet)
	cache := os.Getenv("CLUSTER_CACHE")
	if cache == "" {
		t.Fatalf("CLUSTER_CACHE is not set: use `make test-upgrade`")
	}
	ctx, source := lasting(t), filepath.Join(cache, "releases", commit)
	archive, err := run(ctx, "", "git", "archive", commit)
	if err != nil {
		t.Fatalf("reading the release, which a shallow clone lacks: %v", err)
	}
	Check(t, os.MkdirAll(source, 0o700))
	_, err = run(ctx, archive, "tar", "--extract", "--directory", source)
	Check(t, err)

	binary := filepath.Join(source, "bin", functionName)
	_, err = run(ctx, "", "go", "build", "-C", source, "-buildvcs=false", "-ldflags=-w", "-o", binary, functionPackage)
	Check(t, err)
	image := "dev.local/" + functionName + ":" + commit
	Check(t, clusterScript(ctx, "image", image, binary))

	manifest, err := os.ReadFile(filepath.Join(source, "deploy", "standalone.yaml"))
	Check(t, err)
	return Release{
		Image:    image,
		Chart:    filepath.Join(source, "deploy", "chart"),
		Manifest: strings.ReplaceAll(string(manifest), "ko://teardown/cmd/teardown", image),
	}
}
