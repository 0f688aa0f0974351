# shellcheck shell=bash disable=SC2034,SC2154
# One real node, for init.sh, in network, mount, PID and UTS namespaces of its own.

api_ip=$node_ip api_port=6443
etcd_url=http://127.0.0.1:2379 etcd_peer_url=http://127.0.0.1:2380 etcd_directory=/run/etcd
apiserver_flags=()

prepare_machine() {
  CGO_ENABLED=0 go -C "$here/../workload" build -o "$PWD/bin/pause" .
  echo node >/proc/sys/kernel/hostname
  mount --make-rshared /

  # Where resolv.conf is a link into /run, the mount below takes its target away.
  local directory resolver
  resolver=$(realpath -m /etc/resolv.conf)
  for directory in /run /var/lib/{kubelet,cni} /var/log/{pods,containers}; do
    mkdir -p "$directory"
    mount -t tmpfs tmpfs "$directory"
  done
  echo "$CLUSTER_DIR" >"$inside_marker"
  [[ -e $resolver ]] || command install -D /dev/null "$resolver"
  shadow "$resolver" "nameserver $node_ip"

  # The kubelet would otherwise write these values into the host's kernel.
  shadow /proc/sys/vm/overcommit_memory 1
  shadow /proc/sys/vm/panic_on_oom 0
  shadow /proc/sys/kernel/panic 10
  shadow /proc/sys/kernel/panic_on_oops 1
  shadow /proc/sys/kernel/keys/root_maxkeys 1000000
  shadow /proc/sys/kernel/keys/root_maxbytes 25000000

  ip -batch - <<END
link set lo up
link add name cni0 address 02:00:0a:f4:00:01 up type bridge
address add $node_ip/${pod_cidr#*/} dev cni0
route add $service_cidr dev cni0
END
}

# shadow FILE TEXT shows the cluster other contents than the host sees.
shadow() {
  local copy
  copy=$(mktemp /run/shadow.XXXXXX)
  echo "$2" >"$copy"
  chmod 644 "$copy"
  mount --bind "$copy" "$1"
}

# configure NAME copies a file of config/ here, with its @PLACEHOLDERS@ filled in.
configure() {
  sed -e "s|@DIR@|$PWD|g; s|@NODE_IP@|$node_ip|g; s|@POD_CIDR@|$pod_cidr|g; s|@CNI@|$(cni_directory)|g" "$here/config/$1" >"$1"
}

start_nodes() {
  local file
  for file in containerd.toml bridge.conflist kubelet.yaml Corefile; do configure "$file"; done
  mkdir cni && mv bridge.conflist cni/
  start containerd containerd --config containerd.toml
  await containerd ctr version
  image_archive dev.local/pause:local bin/pause pause | ctr --namespace k8s.io images import -

  start kubelet kubelet --kubeconfig node.conf --config kubelet.yaml --node-ip "$node_ip"
  start proxy kube-proxy --kubeconfig node.conf --cluster-cidr "$pod_cidr" --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  start dns coredns -conf Corefile
}
