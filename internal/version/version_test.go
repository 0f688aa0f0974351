package version

import "testing"

func TestString(t *testing.T) {
	const commit = "44c16db0a1f2aaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	for want, info := range map[string]Info{
		"dev (go1.26.8, linux/arm64)":                                {Version: "dev"},
		"v1.2.0 (commit 44c16db0a1f2, go1.26.8, linux/arm64)":        {Version: "v1.2.0", Commit: commit},
		"dev (commit 44c16db0a1f2, modified, go1.26.8, linux/arm64)": {Version: "dev", Commit: commit, Modified: true},
	} {
		info.Go, info.Platform = "go1.26.8", "linux/arm64"
		if got := info.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
