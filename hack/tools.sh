#!/usr/bin/env bash
# Fetches the named tools, unless they are on PATH, into the folder that the Makefile
# adds to it: from conda-forge if micromamba is there, else built from their Go modules.
set -euo pipefail

declare -A conda=(
  [actionlint]=actionlint=1.7.12
  [golangci-lint]=golangci-lint=2.12.2
  [helm]=kubernetes-helm=4.2.0
  [ko]=ko=0.18.1
  [shellcheck]=shellcheck=0.11.0
)
declare -A module=(
  [actionlint]=github.com/rhysd/actionlint/cmd/actionlint
  [golangci-lint]=github.com/golangci/golangci-lint/v2/cmd/golangci-lint
  [helm]=helm.sh/helm/v4/cmd/helm
  [ko]=github.com/google/ko
)

tools=${CLUSTER_CACHE:?is set by the Makefile}/tools
mkdir -p "$tools/bin"
for tool; do
  type -P "$tool" >/dev/null && continue
  package=${conda[$tool]:?is not a tool of this project}
  echo "fetching $tool ${package#*=}" >&2
  if type -P micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$tools/$tool" --channel conda-forge "$package" >/dev/null
    ln -sf "$tools/$tool/bin/$tool" "$tools/bin/"
  elif [[ -n ${module[$tool]:-} ]]; then
    GOBIN=$tools/bin go install "${module[$tool]}@v${package#*=}"
  else
    echo "install $tool with your package manager" >&2
    exit 1
  fi
done
