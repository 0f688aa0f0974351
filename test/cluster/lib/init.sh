# shellcheck shell=bash source-path=SCRIPTDIR/.. disable=SC2154
# The cluster's first process: it starts every component and then waits.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
source "$here/lib/common.sh"
source "$here/lib/install.sh"
# shellcheck source=/dev/null
source "$here/lib/$NODES.sh"
cd "$1"

start() { "${@:2}" >>"log/$1.log" 2>&1 & }

# write_kubeconfig FILE USER
write_kubeconfig() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$2,system:masters" >>tokens.csv
  cat >"$1" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://$api_ip:$api_port", certificate-authority: "$PWD/pki/apiserver.crt"}}]
users: [{name: test, user: {token: "$token"}}]
END
}

# Starts the API server again whenever a test kills it.
keep_apiserver() {
  while true; do
    kube-apiserver --etcd-servers "$etcd_url" --cert-dir pki \
      --bind-address "$api_ip" --advertise-address "$api_ip" --secure-port "$api_port" \
      --service-cluster-ip-range "$service_cidr" --token-auth-file tokens.csv --authorization-mode RBAC \
      --service-account-issuer https://kubernetes.default.svc \
      --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
      --allow-privileged --kubelet-preferred-address-types InternalIP \
      --audit-policy-file "$here/config/audit.yaml" --audit-log-path audit.jsonl --audit-log-maxsize 100000 \
      "${apiserver_flags[@]}" &
    echo $! >apiserver.pid
    wait $! || sleep 0.5
  done
}

prepare_machine
openssl genrsa -out accounts.key 2048
write_kubeconfig admin.conf admin
write_kubeconfig node.conf node
write_kubeconfig manager.conf system:kube-controller-manager
export KUBECONFIG=$PWD/admin.conf
# The machine is shorter of processor time than of memory.
export GOGC=300

start etcd "$CLUSTER_CACHE/etcd/server" --data-dir "$etcd_directory" --unsafe-no-fsync \
  --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" \
  --listen-peer-urls "$etcd_peer_url" --initial-advertise-peer-urls "$etcd_peer_url" --initial-cluster "default=$etcd_peer_url"
start apiserver keep_apiserver
await "the API server" kubectl get --raw /readyz

# The gate knows the garbage collector by its own service account, as on a kubeadm
# cluster. The manager's default request rate is the benchmarks' baseline.
read -ra manager_flags <<<"${MANAGER_FLAGS:-}"
start manager kube-controller-manager --kubeconfig manager.conf --leader-elect=false --secure-port 0 \
  --use-service-account-credentials --service-account-private-key-file accounts.key --root-ca-file pki/apiserver.crt \
  --flex-volume-plugin-dir "$PWD/volume-plugins" "${manager_flags[@]}"
start scheduler kube-scheduler --kubeconfig node.conf --leader-elect=false --secure-port 0
start_nodes
await "a Ready node" kubectl wait --for condition=Ready nodes --all --timeout 5s
await "the controller manager" kubectl get serviceaccount default
touch started
wait
