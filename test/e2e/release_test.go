//go:build e2e && install

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

// Nothing here reads the checkout but `git clone`, so it tests what is committed.
func TestInstallFromARelease(t *testing.T) {
	harness.Need(t, harness.Kubelet, harness.Serving)
	user := installer{t: t}
	clone, bin := t.TempDir(), t.TempDir()
	user.run(nil, "git", "clone", "--quiet", "file://"+harness.Root(), clone)
	commit := strings.TrimSpace(user.run(nil, "git", "-C", clone, "rev-parse", "--short=12", "HEAD"))
	version, platform := "v0.0.1-g"+commit, "linux_"+runtime.GOARCH
	user.run(nil, "make", "-C", clone, "release", "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH)
	artefact := func(name string) string { return filepath.Join(clone, "dist", version, name) }
	archive := artefact("teardown_" + version + "_" + platform + ".tar.gz")

	t.Run("checksums", func(t *testing.T) {
		checked := installer{t: t}.run(nil, "env", "--chdir", artefact(""), "sha256sum", "--check", "checksums.txt")
		if files, _ := os.ReadDir(artefact("")); strings.Count(checked, "OK") != len(files)-1 {
			t.Errorf("of %d files, only these have a checksum:\n%s", len(files), checked)
		}
		content, err := os.ReadFile(archive)
		harness.Check(t, err)
		krew, err := os.ReadFile(artefact("krew.yaml"))
		harness.Check(t, err)
		plugin := harness.Objects(t, string(krew))[0]
		if spec := fmt.Sprint(plugin.Object["spec"]); !strings.Contains(spec, fmt.Sprintf("sha256:%x", sha256.Sum256(content))) {
			t.Errorf("krew.yaml lacks the archive's checksum:\n%s", krew)
		}
	})

	t.Run("command line", func(t *testing.T) {
		user := installer{t: t}
		user.run(nil, "tar", "-C", bin, "-xzf", archive)
		for _, plugin := range []string{"kubectl-teardown", "kn-teardown"} {
			harness.Check(t, os.Symlink("teardown", filepath.Join(bin, plugin)))
		}
		for _, command := range [][]string{{"teardown"}, {"kubectl", "teardown"}, {"kn-teardown"}} {
			args := append([]string{"PATH=" + bin + ":" + os.Getenv("PATH")}, append(command, "version")...)
			if got := user.run(nil, "env", args...); !strings.Contains(got, version+" (commit "+commit) {
				t.Errorf("%s version printed %q", command, got)
			}
		}
	})

	user.run(nil, "ctr", "--namespace", "k8s.io", "images", "import", artefact("images_"+version+"_"+platform+".tar"))

	t.Run("manifest", func(t *testing.T) {
		install, function := bareCluster(t)
		install.run(nil, "kubectl", "apply", "--filename", artefact("standalone.yaml"))
		function.WaitReady()
		mustDoTheMainJob(t, install, "dev.local/teardown:"+version)
	})

	t.Run("chart", func(t *testing.T) {
		install, _ := bareCluster(t)
		install.helmInstall(artefact("teardown-"+version[1:]+".tgz"), "--set", "reaper.enabled=true")
		mustDoTheMainJob(t, install, "dev.local/teardown:"+version)
	})

	t.Run("clone", func(t *testing.T) {
		image, gobin := "dev.local/teardown:"+commit, t.TempDir()
		user := installer{t: t}
		user.run(nil, "env", "GOBIN="+gobin, "CGO_ENABLED=0", "go", "-C", clone, "install", "./cmd/teardown")
		user.run(nil, filepath.Join(clone, "test", "cluster", "cluster"), "image", image, filepath.Join(gobin, "teardown"))
		install, _ := bareCluster(t)
		install.helmInstall(filepath.Join(clone, "deploy", "chart"), "--set", "image="+image)
		mustDoTheMainJob(t, install, image)
	})
}

func mustDoTheMainJob(t *testing.T, install installer, image string) {
	t.Helper()
	mustRunImage(t, install, image)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	web := harness.Workload{Name: "web", Grace: 600, Linger: harness.Forever}
	db := harness.Workload{Name: "db", Replicas: 3, Linger: 300 * time.Millisecond}
	service, set := ns.Create(web.KnativeService()), ns.Create(db.StatefulSet())
	startBystander(t, ns)
	webPods, dbPods := ns.WaitPods(web.Selector(), 1), ns.WaitPods(db.Selector(), 3)
	waitForGate(t, ns, dbPods[0], true)
	webPods[0].HoldRequest()

	ns.Delete(service)
	ns.Delete(set)
	ns.WaitDead(webPods...)
	ns.MustBeDeletedBy(harness.FunctionUser, 1, webPods...)
	ns.MustGoInOrder(harness.OneByOne(harness.Reversed(dbPods)...)...)
}
