# Every chart value that the manual of dc219c5 shows. Each document is one install.
image: example.com/teardown:1
imagePullPolicy: Always
imagePullSecrets: [{name: pull}]
gate: webhook
certManager: {enabled: true, issuerRef: {name: ours, kind: ClusterIssuer}}
exec: {enabled: false}
policy: {timeout: 20m, recipes: flink, rules: [{name: db, selector: app=db}]}
ceilings: {MAX_GRACE: 1h}
extraKinds: [{apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, resource: clonesets, roles: [workload]}]
installers: []
logLevel: debug
kubeAPIQPS: 7
replicas: 2
resources: {limits: {memory: 3Gi}}
podAnnotations: {owner: ops}
runAsUser: 1000
scheduling:
  nodeSelector: {pool: system}
  tolerations: [{key: system}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]}}
  topologySpreadConstraints: [{topologyKey: zone}]
  priorityClassName: high
networkPolicy:
  enabled: true
  from: [{podSelector: {matchLabels: {app: scraper}}}]
  apiServer: [{ipBlock: {cidr: 192.0.2.0/28}}]
monitoring: {podMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}, heldTooLongSeconds: 77}
reaper:
  enabled: true
  image: example.com/reaper:1
  runtimeSocket: /run/crio/crio.sock
  resources: {limits: {memory: 1Gi}}
  scheduling: {nodeSelector: {pool: system}}
---
variant: knative
scaleToZero: true
clusterDomain: example.internal
sink: https://sink.example.com
sinkCACerts: ""
sinkAudience: sink
eventing: {enabled: true, brokerClass: Kafka, ping: {enabled: true, schedule: "0 * * * *"}}
networkPolicy: {knativeNamespaces: [mesh]}
---
variant: knative
eventing: {apiServerSources: false}
kinds: [{apiVersion: example.com/v1, kind: Widget, resource: widgets, roles: [workload]}]
---
variant: func
releaseOnUninstall: false
