# `make reference` turns these comments into docs/values.md.

# `standalone` is a Deployment that watches for itself. `knative` is a Knative Service, and needs Serving, and
# Eventing with a default Broker class. `func` leaves that Service to `func deploy`.
variant: standalone
# The function's image. A release's chart names its own.
image: ko://teardown/cmd/teardown
# The pull policy of every pod of the chart.
imagePullPolicy: IfNotPresent
# The pull secrets of every pod of the chart.
imagePullSecrets: []
# `debug`, `info`, `warn` or `error`.
logLevel: info
# The function's requests a second to the API server.
kubeAPIQPS: 200
# The URL that gets the function's CloudEvents. It may be the function's own Broker.
sink: ""
# The authorities of an https sink, in PEM, for Eventing's `transport-encryption`.
# A Broker has them in `status.address`, as `CACerts`.
sinkCACerts: ""
# The sink's OIDC `audience`, for Eventing's `authentication-oidc`. Each event gets a token of the function's service account.
# A sink in another namespace also needs an EventPolicy that admits that account.
sinkAudience: ""

# What holds pods. `none` is for an API server that cannot reach pods: only `strict` namespaces are then held,
# and only deletions are drained.
gate: webhook
ports:
  # The port for events, probes and metrics.
  http: 8080
  # The webhook's port. It is the kubelet's, which the firewalls of managed clusters admit. It is taken under
  # `hostNetwork` and on Fargate. A service mesh must let the API server through to it.
  webhook: 10250
# For an API server that can reach nodes, but not pods. Each replica then needs a node of its own,
# and the NetworkPolicy does not apply.
hostNetwork: false
certManager:
  # Have cert-manager issue the webhook's certificate, into the Secret `teardown-gate-issued`.
  # Otherwise the function makes its own, good for a year, and renews it without opening the gate.
  enabled: false
  # An issuer to use in place of a self-signed one. It must put its CA in the Secret's `ca.crt`.
  issuerRef: {}

exec:
  # Whether a namespace may allow steps that run a command in its pods.
  enabled: true

# The cluster-wide defaults: any key of `config-teardown`.
policy: {}

# The most that a tenant's policy may ask for, as in `ceilings.MAX_GRACE=1h`. One left out keeps its built-in value.
ceilings: {}

# The owners that the function knows. Its RBAC, the event sources and the admission policy of `strict` are
# rendered from this list. A `workload` is watched and is deleted before its pods, which `strict` holds if each
# of their owners is listed, at exactly that `apiVersion`. A policy may list a `foreground` kind under
# `foreground`. A `deletable` kind is deleted below such an owner, and a `descendant` is only read.
# In `enforce`, a rule is enough for pods that an operator makes directly.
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
# Appended to `kinds`, because Helm replaces a list whole. Eventing's source for an API group that the cluster
# lacks never becomes Ready.
extraKinds: []

# The field managers that may not write over a deleted object while teardown's finalizer holds it.
# `[]` leaves that admission policy out.
installers: [kubectl, kubectl-client-side-apply, kubectl-replace, helm, argocd-controller, kustomize-controller, helm-controller]

# The gate fails open, so one replica has to answer while the other's node is drained. Several get a disruption budget.
replicas: 2
# The requests and limits of the function and the uninstall Jobs.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
# Annotations for the function's pods.
podAnnotations: {}
# Unset, the image's user applies, or the one that OpenShift's `restricted-v2` assigns.
# Set it for an image whose user is root or is not a number.
runAsUser: null
# `nodeSelector`, `tolerations`, `affinity`, `topologySpreadConstraints` and `priorityClassName`. By default
# `standalone` has the PriorityClass `teardown` and spreads over nodes; an empty value turns that off.
# Knative takes each only with its feature flag.
scheduling: {}

# With the variant `knative`, sleep until an event comes. Label namespaces `strict`, since `enforce` holds nothing
# meanwhile. It needs the PingSource, which makes up for a lost event.
scaleToZero: false
# The cluster's DNS domain, for the function's own URL.
clusterDomain: cluster.local
eventing:
  # `false` leaves out all Eventing objects, for a sender of your own.
  enabled: true
  # The ApiServerSources. Their cost grows with the namespaces that opt in. Without them the function watches for itself,
  # which rules out `scaleToZero` and the variant `func`.
  apiServerSources: true
  # The Broker's class. Empty is Eventing's default.
  brokerClass: ""
  ping:
    # A PingSource, whose pings cause a resync.
    enabled: true
    # When it pings.
    schedule: "*/5 * * * *"

networkPolicy:
  # Limit who may connect to the function. Its own namespace always may.
  enabled: true
  # Knative's namespaces, which may connect. Add your ingress's if it runs elsewhere,
  # or the Knative Service never becomes Ready.
  knativeNamespaces: [knative-serving, knative-eventing, kourier-system, istio-system, contour-internal]
  # Other peers that may reach `ports.http`.
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  # Who may reach the webhook's port, such as `[{ipBlock: {cidr: 192.0.2.0/28}}]`. Empty is anyone,
  # because no selector names the API server on every cluster.
  apiServer: []

monitoring:
  # A PodMonitor.
  podMonitor: false
  # A PrometheusRule, whose alerts say what to do: `TeardownDown`, `TeardownGateOpened`, `TeardownCertificateEnding`,
  # `TeardownPodHeldTooLong`, `TeardownPassesFailing`, `TeardownStateNotStored`, `TeardownUnfinished`,
  # `TeardownHooksFailing`, `TeardownLosingRaces`, `TeardownPolicyRefused`, and `TeardownGateFailedOpen`,
  # for which Prometheus must scrape the API server.
  alerts: false
  # A ConfigMap with `dashboards/teardown.json`, labelled `grafana_dashboard: "1"` for the sidecar of Grafana's chart.
  dashboard: false
  # When a held pod raises an alert.
  heldTooLongSeconds: 3600
  # The labels by which your Prometheus and Grafana select these objects.
  labels: {}

# The two Jobs of `helm uninstall`: one waits for open teardowns, and the other releases what is left.
releaseOnUninstall: true
# How long an uninstall first waits for open teardowns. Keep it a minute under Helm's `--timeout`.
uninstallWaitSeconds: 240

reaper:
  # A DaemonSet that kills a terminating pod at its deadline. On OpenShift its service account,
  # `teardown-reaper`, needs the `privileged` constraint.
  enabled: false
  # Its image. A release's chart names its own.
  image: ko://teardown/cmd/reaper
  # The CRI socket on the node. Empty is containerd's: `/run/containerd/containerd.sock`, or where k0s, k3s, RKE2
  # or MicroK8s keeps it. Set it for those if you render without a cluster, as `helm template` and Argo CD do.
  runtimeSocket: ""
  # The requests and limits of each of its pods.
  resources:
    requests: {cpu: 5m, memory: 24Mi}
    limits: {memory: 128Mi}
  # As `scheduling`.
  scheduling:
    tolerations: [{operator: Exists}]
