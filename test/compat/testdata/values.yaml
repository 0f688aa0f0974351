# Each entry of "set" is laid over "base" alone, and what it changes in the install is pinned.
- base: {}
  set:
    - variant: knative
    - image: example.com/teardown:1
    - imagePullPolicy: Always
    - imagePullSecrets: [{name: pull}]
    - logLevel: debug
    - kubeAPIQPS: 7
    - sink: http://sink.example.com
    - policy:
        service-grace-period: 3
        statefulset-order: ordinal
        statefulset-batch: 2
        statefulset-grace-period: 2m
        timeout: 20m
        on-timeout: kill
        on-recreate: release
        foreground: Deployment.apps
        recipes: flink
        rules: [{name: db, selector: app=db}]
    - policy: {rules: "[{name: db, selector: app=db}]"}
    - ceilings:
        MAX_GRACE: 1h
        MAX_TIMEOUT: 2h
        MAX_SETTLE: 3m
        MAX_HOLD: 4h
        MAX_HOOK_TIMEOUT: 50s
        MAX_BATCH: 6
        MAX_RULES: 7
        MAX_STAGES: 8
        MAX_FOREGROUND_KINDS: 9
        MAX_HOOK_REQUESTS: "10"
        ALLOW_HOST_NETWORK_HOOKS: true
    - kinds: [{apiVersion: example.com/v1, kind: Widget, resource: widgets, roles: [workload]}]
    - extraKinds:
        - {apiVersion: example.com/v1, kind: Gadget, resource: gadgets, roles: [foreground]}
        - {apiVersion: example.org/v1, kind: Part, resource: parts, roles: [descendant]}
    - replicas: 2
    - resources: {limits: {memory: 3Gi}}
    - podAnnotations: {owner: ops}
    - scheduling: &scheduling
        nodeSelector: {pool: system}
        tolerations: [{key: system}]
        affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]}}
        topologySpreadConstraints: [{topologyKey: zone}]
        priorityClassName: high
    - networkPolicy: {enabled: false}
    - networkPolicy: {from: [{podSelector: {matchLabels: {app: scraper}}}]}
    - monitoring: {podMonitor: true}
    - monitoring: {alerts: true}
    - releaseOnUninstall: false
    - reaper: {enabled: true}
    - {global: {region: north}, enabled: true}
- base: {variant: knative}
  set:
    - scaleToZero: true
    - replicas: 2
    - eventing: {enabled: false}
    - eventing: {brokerClass: Kafka}
    - eventing: {ping: {enabled: false}}
    - eventing: {ping: {schedule: "0 * * * *"}}
    - networkPolicy: {knativeNamespaces: [mesh]}
- base: {variant: knative, scaleToZero: true}
  set:
    - clusterDomain: example.internal
- base: {monitoring: {podMonitor: true, alerts: true}}
  set:
    - monitoring: {heldTooLongSeconds: 77}
    - monitoring: {labels: {release: prometheus}}
- base: {reaper: {enabled: true}}
  set:
    - reaper: {image: example.com/reaper:1}
    - reaper: {runtimeSocket: /run/crio/crio.sock}
    - reaper: {resources: {limits: {memory: 1Gi}}}
    - reaper: {scheduling: *scheduling}
