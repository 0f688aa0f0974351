# shellcheck shell=bash disable=SC2154
# Finds or fetches the cluster's programs: from PATH, else from conda-forge if
# micromamba is there, else from each project's own releases. Both are checked by SHA-256.

use_programs() {
  programs=$CLUSTER_CACHE/kubernetes-$K8S_VERSION
  export PATH=$programs/bin:$CLUSTER_CACHE/kwok:$PATH
}

# Installs the parts at the same time: some wait for the network, others for the CPU.
install() {
  local part job jobs=()
  (($#)) || set -- programs packages etcd serving
  mkdir -p "$CLUSTER_CACHE"
  for part; do
    [[ $part == @(programs|packages|etcd|serving|kwok|nats|sample-apiserver|descheduler) ]] || die "no part is called \"$part\"; use programs, packages, etcd, serving, kwok, nats, sample-apiserver or descheduler"
  done
  for part; do
    # Without a trap of its own, a background job ignores Ctrl-C.
    (trap 'exit 130' INT; flock 7; "install_$part") 7>"$CLUSTER_CACHE/$part.lock" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || die "an installation failed"; done
}

have() { type -P "$@" >/dev/null; }

install_programs() {
  local kubernetes=(kube-apiserver kube-controller-manager kube-scheduler kubectl) others=()
  if [[ $NODES == kubelet ]]; then
    kubernetes+=(kubelet kube-proxy) others+=(coredns traefik)
  fi
  if have "${kubernetes[@]}" "${others[@]}" && [[ $(kube-apiserver --version) == *" v$K8S_VERSION" ]]; then
    return
  fi
  say "fetching Kubernetes $K8S_VERSION ${others[*]}"
  if have micromamba; then
    rm -rf "$programs"
    micromamba create --yes --quiet --prefix "$programs" --channel conda-forge \
      kubernetes-{server,node,client}="$K8S_VERSION" "${others[@]}" >/dev/null ||
      die "conda-forge may lack Kubernetes $K8S_VERSION; put its programs on PATH, or take micromamba off it"
  else
    download_releases "${kubernetes[@]}" "${others[@]}"
  fi
}

download_releases() {
  local program arch url coredns=1.12.1 traefik=v3.7.1 github=https://github.com
  arch=$(go env GOHOSTARCH)
  mkdir -p "$programs/bin"
  for program; do
    case $program in
      coredns)
        url=$github/coredns/coredns/releases/download/v$coredns/coredns_${coredns}_linux_$arch.tgz
        download_checked "$url" "$url.sha256" && tar -xzOf "$programs/download" coredns
        ;;
      traefik)
        url=$github/traefik/traefik/releases/download/$traefik/traefik_$traefik
        download_checked "${url}_linux_$arch.tar.gz" "${url}_checksums.txt" && tar -xzOf "$programs/download" traefik
        ;;
      *)
        url=https://dl.k8s.io/release/v$K8S_VERSION/bin/linux/$arch/$program
        download_checked "$url" "$url.sha256" && cat "$programs/download"
        ;;
    esac >"$programs/partial" || die "could not download $program; put it on PATH, or install micromamba"
    chmod +x "$programs/partial"
    mv "$programs/partial" "$programs/bin/$program"
  done
  rm -f "$programs/download"
}

# download_checked URL SUMS_URL leaves the file in $programs/download, and fails unless
# its SHA-256 is among those that its project publishes.
download_checked() {
  local sums sum
  sums=$(download "$2") && download "$1" >"$programs/download" && sum=$(sha256sum <"$programs/download") || return
  [[ $sums == *"${sum%% *}"* ]] || die "$1 does not have the checksum that $2 gives"
}

download() { curl --fail --silent --show-error --location --retry 3 "$1"; }

cni_directory() {
  local directory
  for directory in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    [[ -x $directory/bridge ]] && echo "$directory" && return
  done
}

install_packages() {
  have containerd ctr runc iptables conntrack ip openssl && cni_directory >/dev/null && return
  have apt-get || die "install containerd, runc, the CNI plugins, iptables, conntrack, iproute2 and openssl"
  say "installing containerd and the node's network tools"
  local packages=(containernetworking-plugins iptables conntrack iproute2 openssl)
  # Docker's containerd conflicts with the distribution's, and does as well.
  have containerd ctr runc || packages+=(containerd runc)
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
}

install_serving() { build_tools serving "Knative Serving"; }
# A packaged etcd is too old for the API server to stream lists, or serve them from its cache.
install_etcd() { build_tools etcd etcd; }
install_kwok() { build_tools kwok kwok; }
install_nats() { build_tools nats NATS; }
install_sample-apiserver() { build_tools sample-apiserver "an aggregated API server"; }
install_descheduler() { build_tools descheduler "the descheduler"; }

# Builds the programs that tools/NAME/go.mod pins, once for each state of that file.
build_tools() {
  local module=$here/tools/$1 out=$CLUSTER_CACHE/$1
  cmp -s "$module/go.mod" "$out/go.mod" && return
  say "building $2, which takes some minutes the first time"
  mkdir -p "$out"
  (cd "$module" && CGO_ENABLED=0 "$here/../../hack/build.sh" "$2" -ldflags='-s -w' -o "$out/" tool) || die "could not build $2"
  cp "$module/go.mod" "$out/go.mod"
}
