# shellcheck shell=bash disable=SC2034,SC2154
# Simulated nodes, for init.sh: no root, and free ports on loopback.

port_in_use() { grep -qs ":$(printf %04X "$1") " /proc/net/tcp /proc/net/tcp6; }

# Below the range that the kernel hands out to outgoing connections.
while api_port=$((20000 + RANDOM % 4000 * 3)); port_in_use $api_port || port_in_use $((api_port + 1)) || port_in_use $((api_port + 2)); do :; done
api_ip=127.0.0.1
etcd_url=http://127.0.0.1:$((api_port + 1)) etcd_peer_url=http://127.0.0.1:$((api_port + 2)) etcd_directory=etcd
# A loopback address may not be published as an endpoint.
apiserver_flags=(--endpoint-reconciler-type none)

prepare_machine() { :; }

start_nodes() {
  start kwok env KWOK_WORKDIR="$PWD" kwok --kubeconfig node.conf --config "$here/config/kwok.yaml" \
    --manage-all-nodes --cidr 10.0.0.0/12 --node-lease-duration-seconds 40
  local n
  for n in 0 1 2 3; do
    echo "{\"apiVersion\": \"v1\", \"kind\": \"Node\", \"metadata\": {\"name\": \"node-$n\", \"labels\": {\"kubernetes.io/os\": \"linux\"}}}"
  done | kubectl create -f -
}
