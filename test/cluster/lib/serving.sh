# shellcheck shell=bash disable=SC2154
# Knative Serving, from the Go module that tools/serving pins, with Traefik as its
# ingress: http://NAME.NAMESPACE.svc.cluster.local answers inside the cluster.

module_config() {
  go -C "$here/tools/serving" mod download "knative.dev/$1"
  echo "$(go -C "$here/tools/serving" list -m -f '{{.Dir}}' "knative.dev/$1")/config"
}

# CPU requests shrink so that a small machine has room for many pods, and Serving is
# told to start on a Kubernetes older than it asks for.
apply_upstream() {
  awk 'FNR == 1 { print "---" } 1' "$@" |
    sed -E -e 's|ko://knative.dev/serving/cmd/([a-z]+)|dev.local/\1:local|' -e '/requests:/,/cpu:/ s/cpu: .*/cpu: 1m/' \
      -e "s/^( {8})env:$/&\\n\\1- {name: KUBERNETES_MIN_VERSION, value: v$K8S_VERSION}/" |
    inside kubectl apply --filename - >/dev/null 2>>"$CLUSTER_DIR/log/serving.log" ||
    die "could not install Knative Serving: $(tail -n 5 "$CLUSTER_DIR/log/serving.log")"
}

apply_serving_crds() {
  apply_upstream "$(module_config serving)"/core/{100-namespace.yaml,300-resources/*.yaml} "$(module_config networking)"/*.yaml "$(module_config caching)"/*.yaml
  await "Knative's kinds" inside kubectl wait --for condition=Established crd --all
}

start_serving() {
  local core program
  core=$(module_config serving)/core
  for program in activator autoscaler controller queue webhook; do
    "$here/cluster" image "dev.local/$program:local" "$CLUSTER_CACHE/serving/$program"
  done
  apply_serving_crds
  apply_upstream "$core"/200-*.yaml "$core"/200-roles/*.yaml
  apply_upstream "$core"/configmaps/*.yaml "$core"/webhooks/secret.yaml "$core"/300-knativecertificate.yaml
  sed "s|@NODE_IP@|$node_ip|" "$here/config/serving.yaml" | inside kubectl apply --server-side --force-conflicts --filename - >/dev/null
  apply_upstream "$core"/deployments/{activator,autoscaler,controller,webhook}.yaml

  inside setsid --fork traefik --global.checkNewVersion=false --global.sendAnonymousUsage=false \
    --entryPoints.private.address="$node_ip:80" --providers.providersThrottleDuration=100ms \
    --experimental.knative --providers.knative.privateEntrypoints=private \
    --providers.knative.privateService.name=ingress --providers.knative.privateService.namespace=knative-serving \
    >"$CLUSTER_DIR/log/traefik.log" 2>&1 </dev/null

  # Registered any earlier, the webhooks would refuse the objects above.
  await "Knative's webhook" inside kubectl --namespace knative-serving rollout status deployment webhook --timeout 10s
  apply_upstream "$core"/webhooks/{defaulting,resource-validation,configmap-validation}.yaml
  await "Knative Serving" inside kubectl --namespace knative-serving wait --for condition=Available deployment --all --timeout 10s
}
