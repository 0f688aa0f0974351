# shellcheck shell=bash disable=SC2034
# Settings and helpers that the cluster's scripts share.

say() { echo "cluster: $*" >&2; }
die() { say "$@" && exit 1; }

# await WHAT CMD... retries a command for three minutes.
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what; see $CLUSTER_DIR/log"
    sleep 0.3
  done
}

full_version() {
  case ${1#v} in
    1.30) echo 1.30.3 ;;
    1.31) echo 1.31.4 ;;
    1.32) echo 1.32.3 ;;
    1.33) echo 1.33.4 ;;
    1.34) echo 1.34.3 ;;
    1.[3-9][0-9]) echo "${1#v}.0" ;;
    1.[3-9][0-9].[0-9] | 1.[3-9][0-9].[0-9][0-9]) echo "${1#v}" ;;
    *) die "K8S_VERSION is \"$1\"; use 1.30 or later, as 1.34 or as a full version such as 1.34.3" ;;
  esac
}

asked_version=${K8S_VERSION:+$(full_version "$K8S_VERSION")}
K8S_VERSION=${asked_version:-$(full_version 1.34)}
if [[ -z ${NODES:-} ]]; then
  if ((EUID == 0)); then NODES=kubelet; else NODES=kwok; fi
fi
[[ $NODES == @(kubelet|kwok) ]] || die "NODES is \"$NODES\"; use kubelet or kwok"
CLUSTER_DIR=$(realpath -m "${CLUSTER_DIR:-${TMPDIR:-/tmp}/teardown-$NODES-$EUID}")
CLUSTER_CACHE=$(realpath -m "${CLUSTER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/teardown-test}")
export NODES K8S_VERSION CLUSTER_DIR CLUSTER_CACHE

node_ip=10.244.0.1
pod_cidr=10.244.0.0/22
service_cidr=10.96.0.0/16
# On the cluster's own /run, so only a process in its namespaces sees it.
inside_marker=/run/teardown-cluster

# image_archive NAME BINARY [ARG] writes an image laid out as ko would.
image_archive() (
  name=$1 program=ko-app/$(basename "$2")
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  command install -D -m 755 "$2" "$work/$program"
  cd "$work" || exit
  chmod 755 ko-app
  tar -cf layer.tar ko-app
  cat >config.json <<END
{"os": "linux", "architecture": "$(go env GOHOSTARCH)",
 "config": {"User": "65532", "Env": ["PATH=/ko-app"], "Entrypoint": ["/$program"${3:+, \"$3\"}]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}}
END
  echo "[{\"RepoTags\": [\"$name\"], \"Config\": \"config.json\", \"Layers\": [\"layer.tar\"]}]" >manifest.json
  tar -c manifest.json config.json layer.tar
)
