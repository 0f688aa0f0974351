// Package cluster tests the scripts that fetch the test cluster's programs.
package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Nothing is fetched: each release is its own URL as text, and $SUMMED is what its checksum is of.
const fetch = `set -euo pipefail
source lib/common.sh
source lib/install.sh
download() {
  if [[ $1 == *.sha256 ]]; then echo "${SUMMED:-${1%.sha256}}" | sha256sum | cut -d' ' -f1; else echo "$1"; fi
}
use_programs
download_releases kubectl
cat "$programs/bin/kubectl"`

func TestDownloads(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		version, summed, want string
		installed             bool
	}{
		{version: "1.34", want: "/v1.34.3/", installed: true},
		{version: "1.35", want: "/v1.35.0/", installed: true},
		{version: "v1.40.12", want: "/v1.40.12/", installed: true},
		{version: "1.29", want: "use 1.30 or later"},
		{version: "1.34", summed: "another file", want: "does not have the checksum"},
	} {
		cache := t.TempDir()
		cmd := exec.CommandContext(t.Context(), "bash", "-c", fetch)
		cmd.Env = append(os.Environ(), "CLUSTER_CACHE="+cache, "K8S_VERSION="+tt.version, "SUMMED="+tt.summed)
		out, err := cmd.CombinedOutput()
		programs, _ := filepath.Glob(filepath.Join(cache, "*", "bin", "*"))
		if !strings.Contains(string(out), tt.want) || (err == nil) != tt.installed || (len(programs) > 0) != tt.installed {
			t.Errorf("%+v: %v, with %v installed:\n%s", tt, err, programs, out)
		}
	}
}
