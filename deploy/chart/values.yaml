# docs/install.md explains every value.

variant: standalone
image: ko://teardown/cmd/teardown
imagePullPolicy: IfNotPresent
imagePullSecrets: []
logLevel: info
kubeAPIQPS: 200
sink: ""
sinkCACerts: ""
sinkAudience: ""

# none is for an API server that cannot reach pods: only strict namespaces are then held,
# and only deletions are drained.
gate: webhook
# The webhook's is the kubelet's, which the firewalls of managed clusters admit. It is taken under hostNetwork and on Fargate.
ports: {http: 8080, webhook: 10250}
# For an API server that can reach nodes, but not pods.
hostNetwork: false
certManager:
  enabled: false
  issuerRef: {}

# Whether a namespace may allow hooks that run a command in its pods.
exec:
  enabled: true

# The cluster-wide defaults: any key of config-teardown.
policy: {}

# The most that a tenant's policy may ask for. One left out keeps its built-in value.
ceilings: {}

# The gate, the sources, the RBAC and KINDS are all rendered from this list.
kinds:
  - {apiVersion: apps/v1, kind: StatefulSet, resource: statefulsets, roles: [workload, foreground]}
  - {apiVersion: apps/v1, kind: ReplicaSet, resource: replicasets, roles: [workload]}
  - {apiVersion: apps/v1, kind: Deployment, resource: deployments, roles: [workload, foreground]}
  - {apiVersion: apps/v1, kind: DaemonSet, resource: daemonsets, roles: [workload, foreground]}
  - {apiVersion: batch/v1, kind: Job, resource: jobs, roles: [workload, foreground]}
  - {apiVersion: batch/v1, kind: CronJob, resource: cronjobs, roles: [workload, foreground]}
  - {apiVersion: serving.knative.dev/v1, kind: Service, resource: services, roles: [workload, foreground]}
  - {apiVersion: serving.knative.dev/v1, kind: Configuration, resource: configurations, roles: [workload]}
  - {apiVersion: serving.knative.dev/v1, kind: Revision, resource: revisions, roles: [workload]}
  - {apiVersion: serving.knative.dev/v1, kind: Route, resource: routes, roles: [workload]}
  # Of a kind's versions, the first that the cluster serves is watched.
  - {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, resource: machinedeployments, roles: [foreground]}
  - {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, resource: machinesets, roles: [foreground]}
  - {apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, resource: machines, roles: [deletable]}
  - {apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineDeployment, resource: machinedeployments, roles: [foreground]}
  - {apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineSet, resource: machinesets, roles: [foreground]}
  - {apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine, resource: machines, roles: [deletable]}
  - {apiVersion: flink.apache.org/v1beta1, kind: FlinkDeployment, resource: flinkdeployments, roles: [descendant]}
# Appended to kinds, because Helm replaces a list whole.
extraKinds: []

# The field managers that may not write over a deleted object while our finalizer holds it.
installers: [kubectl, kubectl-client-side-apply, kubectl-replace, helm, argocd-controller, kustomize-controller, helm-controller]

# The gate fails open, so one replica has to answer while the other's node is drained.
replicas: 2
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
podAnnotations: {}
# Unset, the image's user applies, or the one that OpenShift assigns.
runAsUser: null
scheduling: {}

scaleToZero: false
clusterDomain: cluster.local
eventing:
  enabled: true
  # Their cost grows with the namespaces that opt in. Without them the function watches for itself.
  apiServerSources: true
  brokerClass: ""
  ping:
    enabled: true
    schedule: "*/5 * * * *"

networkPolicy:
  enabled: true
  knativeNamespaces: [knative-serving, knative-eventing, kourier-system, istio-system, contour-internal]
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # Who may reach the webhook's port. Empty is anyone.
  apiServer: []

monitoring:
  podMonitor: false
  alerts: false
  dashboard: false
  heldTooLongSeconds: 3600
  labels: {}

releaseOnUninstall: true
# How long an uninstall first waits for open teardowns. Keep it a minute under Helm's --timeout.
uninstallWaitSeconds: 240

reaper:
  enabled: false
  image: ko://teardown/cmd/reaper
  # Empty is containerd's, where this cluster's distribution keeps it.
  runtimeSocket: ""
  resources:
    requests: {cpu: 5m, memory: 24Mi}
    limits: {memory: 128Mi}
  scheduling:
    tolerations: [{operator: Exists}]
