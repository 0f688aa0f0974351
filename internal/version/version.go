// Package version says which build is running.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by the linker in `make release`.
var release = "dev"

// Info describes a build.
type Info struct {
	Version string `json:"version"`
	// Commit is empty for a build made outside a git checkout.
	Commit string `json:"commit,omitempty"`
	// Modified says that the checkout had uncommitted changes.
	Modified bool   `json:"modified,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Get describes this build.
func Get() Info {
	info := Info{Version: release, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return info
	}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			info.Commit = setting.Value
		case "vcs.modified":
			info.Modified = setting.Value == "true"
		}
	}
	return info
}

// String is the one-line form, such as "v1.2.0 (commit 44c16db0a1f2, go1.26.8, linux/amd64)".
func (i Info) String() string {
	commit := ""
	if i.Commit != "" {
		commit = fmt.Sprintf("commit %.12s, ", i.Commit)
	}
	if i.Modified {
		commit += "modified, "
	}
	return fmt.Sprintf("%s (%s%s, %s)", i.Version, commit, i.Go, i.Platform)
}
