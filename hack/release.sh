#!/usr/bin/env bash
# Builds a release in DIST/VERSION: the program's archives, the images as tar files, the chart, the
# manifests, krew.yaml and checksums.txt. It needs GNU tar, and neither Docker nor a registry.
#
#   VERSION        such as v1.2.0; by default from git describe
#   PLATFORMS      such as "linux/amd64 darwin/arm64"
#   REGISTRY       the images are REGISTRY/teardown and REGISTRY/reaper
#   PUSH           true also pushes them, each as one multi-platform image
#   DOWNLOAD_URL   where krew.yaml expects the archives
#   DIST           the output directory
#   SSL_CERT_FILE  the CA certificates for the images, in place of this machine's
set -euo pipefail
cd "$(dirname "$0")/.."

say() { echo "release: $*" >&2; }
die() { say "$@" && exit 1; }

default_version() {
  git describe --tags --dirty --match 'v[0-9]*' 2>/dev/null ||
    echo "v0.0.0-g$(git describe --always --dirty --exclude '*' 2>/dev/null || echo unknown)"
}

VERSION=${VERSION:-$(default_version)}
export VERSION=v${VERSION#v}
PLATFORMS=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}
REGISTRY=${REGISTRY:-dev.local}
REGISTRY=${REGISTRY%/}
DOWNLOAD_URL=${DOWNLOAD_URL:-https://example.com/teardown/$VERSION}
DIST=${DIST:-dist}
PUSH=${PUSH:-false}
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export CGO_ENABLED=0 SOURCE_DATE_EPOCH KO_DOCKER_REPO=$REGISTRY
read -ra platforms <<<"${PLATFORMS//,/ }"
out=$DIST/$VERSION

check() {
  local platform program
  [[ $VERSION =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || die "VERSION is \"$VERSION\"; write it like v1.2.0 or v1.2.0-rc.1"
  [[ $PUSH == @(true|false) ]] || die "PUSH is \"$PUSH\"; use true or false"
  [[ $PUSH == false || $REGISTRY != dev.local ]] || die "PUSH=true needs REGISTRY"
  ((${#platforms[@]})) || die "PLATFORMS is empty"
  for platform in "${platforms[@]}"; do
    grep -qxF "$platform" <(go tool dist list) || die "PLATFORMS holds \"$platform\", which \`go tool dist list\` does not"
  done
  for program in helm ko sha256sum; do
    type -P "$program" >/dev/null || die "$program is not on PATH"
  done
}

program_name() { if [[ $1 == windows/* ]]; then echo teardown.exe; else echo teardown; fi; }

# Windows gets a tarball too: it has tar, and so does krew.
archive_name() { echo "teardown_${VERSION}_${1/\//_}.tar.gz"; }

build_binary() {
  local platform=$1 files=$work/$1 program
  program=$(program_name "$platform")
  say "building teardown for $platform"
  GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -buildvcs=auto \
    -ldflags "-s -w -X teardown/internal/version.release=$VERSION" -o "$files/$program" ./cmd/teardown
  cp LICENSE "$files"
  tar -C "$files" --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$program" LICENSE |
    gzip -n >"$stage/$(archive_name "$platform")"
}

ko_build() {
  # The base's name holds a random port, which would change the digests.
  go run ./hack/baseimage ko build --base-import-paths --tags "$VERSION" --sbom none \
    --image-annotation org.opencontainers.image.base.name= "$@" ./cmd/teardown ./cmd/reaper >/dev/null
}

build_images() {
  local platform linux=()
  for platform in "${platforms[@]}"; do
    [[ $platform == linux/* ]] || continue
    linux+=(--platform "$platform")
    say "building the images for $platform"
    ko_build --platform "$platform" --push=false --tarball "$stage/images_${VERSION}_${platform/\//_}.tar"
  done
  if [[ $PUSH == true ]]; then
    ((${#linux[@]})) || die "PUSH=true needs a Linux platform in PLATFORMS"
    ko_build "${linux[@]}"
  fi
}

with_images() { sed -E "s|ko://teardown/cmd/([a-z]+)|$REGISTRY/\\1:$VERSION|" "$1"; }

package_install() {
  deploy/render.sh --check
  with_images deploy/standalone.yaml >"$stage/standalone.yaml"
  with_images deploy/knative.yaml >"$stage/knative.yaml"
  cp -R deploy/chart "$work/chart"
  with_images deploy/chart/values.yaml >"$work/chart/values.yaml"
  helm package "$work/chart" --version "${VERSION#v}" --app-version "$VERSION" --destination "$stage" >/dev/null
}

krew_manifest() {
  local platform archive
  cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: teardown
spec:
  version: $VERSION
  homepage: $DOWNLOAD_URL
  shortDescription: Preview and follow how deleted workloads stop
  description: |
    Shows what deleting a workload will do to its pods, follows the teardown,
    says why a pod is still held, and lets it go.
  platforms:
END
  for platform in "${platforms[@]}"; do
    archive=$(archive_name "$platform")
    cat <<END
    - selector:
        matchLabels: {os: ${platform%/*}, arch: "${platform#*/}"}
      uri: ${DOWNLOAD_URL%/}/$archive
      sha256: $(sha256sum <"$stage/$archive" | cut -d' ' -f1)
      bin: $(program_name "$platform")
END
  done
}

check
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Built aside, so that a failure leaves no half release.
stage=$work/release
mkdir "$stage"

package_install
for platform in "${platforms[@]}"; do build_binary "$platform"; done
build_images
krew_manifest >"$stage/krew.yaml"
(cd "$stage" && sha256sum -- * >"$work/sums" && mv "$work/sums" checksums.txt)

mkdir -p "$DIST"
rm -rf "$out"
mv "$stage" "$out"
say "$VERSION is in $out"
