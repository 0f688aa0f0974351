# Rendered from deploy/chart by `make manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
---
# Egress stays open: a drain hook may go to any pod, and the API server's address is not known here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: teardown}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
        - namespaceSelector:
            matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: In
              values:
              - knative-serving
              - knative-eventing
              - kourier-system
              - istio-system
              - contour-internal
    # No selector names the API server on every cluster.
    - ports: [{protocol: TCP, port: 10250}]
---
# The gate fails open, so a node's drain must not take the last replica before the pods that it is to drain.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: teardown}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: teardown-source
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
---
# The function keeps its certificate and its secret path here.
apiVersion: v1
kind: Secret
metadata:
  name: teardown-gate
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
---
# The cluster-wide defaults. A namespace's own config-teardown overrides them key by key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config-teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
  annotations:
    # Of what decides which policies the function accepts. A write that changes it is not checked.
    checksum/teardown: "6fa877220f349696"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-source
  labels:
    app.kubernetes.io/part-of: teardown
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: ["apps"]
    resources: [statefulsets, replicasets, deployments, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: ["batch"]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: ["serving.knative.dev"]
    resources: [services, configurations, revisions, routes]
    verbs: [get, list, watch]
---
# RBAC cannot select namespaces by label. teardown-fence confines these writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown
  labels:
    app.kubernetes.io/part-of: teardown
rules:
  - apiGroups: [""]
    resources: [namespaces, pods, services, configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete, patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [statefulsets, replicasets, deployments]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, delete]
  - apiGroups: [authorization.k8s.io]
    resources: [selfsubjectaccessreviews, selfsubjectrulesreviews]
    verbs: [create]
  - apiGroups: ["apps"]
    resources: [statefulsets, replicasets, deployments, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: ["batch"]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: ["cluster.x-k8s.io"]
    resources: [machinedeployments, machinesets, machines]
    verbs: [get, list, watch]
  - apiGroups: ["flink.apache.org"]
    resources: [flinkdeployments]
    verbs: [get, list, watch]
  - apiGroups: ["serving.knative.dev"]
    resources: [services, configurations, revisions, routes]
    verbs: [get, list, watch]
  - apiGroups: ["apps"]
    resources: [statefulsets, replicasets, deployments, daemonsets]
    verbs: [delete]
  - apiGroups: ["batch"]
    resources: [jobs, cronjobs]
    verbs: [delete]
  - apiGroups: ["cluster.x-k8s.io"]
    resources: [machinedeployments, machinesets, machines]
    verbs: [delete]
  - apiGroups: ["serving.knative.dev"]
    resources: [services, configurations, revisions, routes]
    verbs: [delete]
  - apiGroups: ["apps"]
    resources: [statefulsets, deployments, daemonsets]
    verbs: [patch]
  - apiGroups: ["batch"]
    resources: [jobs, cronjobs]
    verbs: [patch]
  - apiGroups: ["cluster.x-k8s.io"]
    resources: [machinedeployments, machinesets]
    verbs: [patch]
  - apiGroups: ["serving.knative.dev"]
    resources: [services]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [teardown-hooks]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # In observe, to warn of one that keeps a hook from its pod.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [teardown-gate]
    verbs: [get, watch, patch]
---
# Lets an operator's own chart show the function its custom kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-aggregated
  labels:
    app.kubernetes.io/part-of: teardown
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        teardown.dev/aggregate-to-teardown: "true"
---
# Bound nowhere. A namespace that wants exec hooks binds it to the service account teardown.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-exec
  labels:
    app.kubernetes.io/part-of: teardown
rules:
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: teardown-source
  labels:
    app.kubernetes.io/part-of: teardown
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: teardown-source
subjects:
  - kind: ServiceAccount
    name: teardown-source
    namespace: teardown-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: teardown
  labels:
    app.kubernetes.io/part-of: teardown
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: teardown
subjects:
  - kind: ServiceAccount
    name: teardown
    namespace: teardown-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: teardown-aggregated
  labels:
    app.kubernetes.io/part-of: teardown
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: teardown-aggregated
subjects:
  - kind: ServiceAccount
    name: teardown
    namespace: teardown-system
---
# The records of open teardowns, and the webhook's certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [teardown-gate]
    verbs: [get, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: teardown
subjects:
  - kind: ServiceAccount
    name: teardown
    namespace: teardown-system
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/name: teardown
    app.kubernetes.io/part-of: teardown
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: teardown
        app.kubernetes.io/part-of: teardown
      annotations:
        autoscaling.knative.dev/max-scale: "2"
        autoscaling.knative.dev/min-scale: "2"
    spec:
      serviceAccountName: teardown
      enableServiceLinks: false
      containers:
        - name: teardown
          image: ko://teardown/cmd/teardown
          imagePullPolicy: IfNotPresent
          args: [serve]
          ports:
            - containerPort: 8080
              name: http1
          env:
            - name: SYSTEM_NAMESPACE
              value: "teardown-system"
            - name: KINDS
              value: "StatefulSet.apps,ReplicaSet.apps,Deployment.apps,DaemonSet.apps,Job.batch,CronJob.batch,Service.serving.knative.dev,Configuration.serving.knative.dev,Revision.serving.knative.dev,Route.serving.knative.dev"
            - name: GATE
              value: webhook
            - name: WEBHOOK_PORT
              value: "10250"
            - name: LOG_LEVEL
              value: info
            - name: KUBE_API_QPS
              value: "200"
          # In enforce only a Ready pod holds anything, so readiness is asked often.
          readinessProbe:
            httpGet: {path: /health/readiness, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /health/liveness, port: 8080}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
---
# It selects the pods of either variant. The API server cannot call through Knative's ingress.
apiVersion: v1
kind: Service
metadata:
  name: teardown-gate
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  selector: {app.kubernetes.io/name: teardown}
  ports:
    - {name: https, port: 443, targetPort: 10250}
---
# Mutating, because it says yes to an eviction by making it a dry run: the function
# drains the pod first, and then evicts it. While the function is down, evictions go through.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: teardown-gate
  labels:
    app.kubernetes.io/part-of: teardown
  annotations:
    # Or AKS rewrites the selectors, and Helm 4 then refuses to upgrade them.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: gate.teardown.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    clientConfig:
      service: {namespace: "teardown-system", name: teardown-gate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["teardown-system", kube-system]
        - {key: teardown.dev/mode, operator: In, values: [observe, enforce, strict]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    matchConditions:
      - name: not-the-function
        expression: request.userInfo.username != 'system:serviceaccount:teardown-system:teardown'
  # This changes nothing. It comes before the admission policy of a strict namespace, whose refusal cannot tell of a waitFor.
  - name: namespace.teardown.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "teardown-system", name: teardown-gate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["teardown-system", kube-system]
        - {key: teardown.dev/mode, operator: In, values: [strict]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
    matchConditions:
      - name: namespace-controller
        expression: request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
---
# The function fills in each caBundle, and the secret path of each webhook that fails open.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: teardown-gate
  labels:
    app.kubernetes.io/part-of: teardown
  annotations:
    # Or AKS rewrites the selectors, and Helm 4 then refuses to upgrade them.
    admissions.enforcer/disabled: "true"
webhooks:
  # While the function is down, this holds nothing.
  - name: gate.teardown.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "teardown-system", name: teardown-gate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["teardown-system", kube-system]
        - {key: teardown.dev/mode, operator: In, values: [observe, enforce, strict]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      - {apiGroups: [discovery.k8s.io], apiVersions: [v1], operations: [DELETE], resources: [endpointslices]}
      - {apiGroups: [serving.knative.dev], apiVersions: [v1], operations: [DELETE], resources: [routes, configurations]}
    matchConditions:
      - name: kubernetes
        expression: |-
          request.userInfo.username == 'system:serviceaccount:kube-system:generic-garbage-collector' ||
          (request.resource.resource == 'pods' && (
            request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller' ||
            request.userInfo.username in ['system:serviceaccount:kube-system:statefulset-controller', 'system:serviceaccount:kube-system:replicaset-controller']))
      - name: sets-the-grace-period
        expression: |-
          !has(oldObject.metadata.deletionTimestamp) || (request.resource.resource == 'pods' &&
            oldObject.metadata.?deletionGracePeriodSeconds.orValue(0) > oldObject.spec.terminationGracePeriodSeconds)
      - name: may-be-running-and-not-skipped
        expression: |-
          request.resource.resource != 'pods' || (
            has(oldObject.spec.nodeName) &&
            !(oldObject.status.?phase.orValue('') in ['Succeeded', 'Failed']) &&
            oldObject.metadata.?labels[?'teardown.dev/skip'].orValue('').lowerAscii() != 'true')
      - name: of-a-kept-service
        expression: |-
          request.resource.resource != 'endpointslices' || (
            oldObject.metadata.?ownerReferences.orValue([]).size() == 1 &&
            oldObject.metadata.ownerReferences.all(o, o.apiVersion == 'v1' && o.kind == 'Service' &&
              o.uid == oldObject.metadata.?labels[?'teardown.dev/keep'].orValue('')))
  # While the function is down, this holds the scale-in and the rollout of pods that ask
  # for it. Its errors show its URL to tenants, so its path is no secret and proves nothing.
  - name: wait-when-down.teardown.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "teardown-system", name: teardown-gate, path: /wait-when-down}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["teardown-system", kube-system]
        - {key: teardown.dev/mode, operator: In, values: [enforce, strict]}
    objectSelector:
      matchLabels: {teardown.dev/wait-when-down: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
    matchConditions:
      - name: a-workload-controller
        expression: request.userInfo.username in ['system:serviceaccount:kube-system:statefulset-controller', 'system:serviceaccount:kube-system:replicaset-controller']
      - name: not-yet-terminating
        expression: "!has(oldObject.metadata.deletionTimestamp)"
      - name: may-be-running-and-not-skipped
        expression: |-
          has(oldObject.spec.nodeName) &&
          !(oldObject.status.?phase.orValue('') in ['Succeeded', 'Failed']) &&
          oldObject.metadata.?labels[?'teardown.dev/skip'].orValue('').lowerAscii() != 'true'
  # These refuse a policy that the function would refuse. While it is down, anything gets in.
  - name: defaults.teardown.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "teardown-system", name: teardown-gate}
    namespaceSelector:
      matchExpressions: [{"key":"kubernetes.io/metadata.name","operator":"In","values":["teardown-system"]}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
    matchConditions:
      - name: a-policy
        expression: object.metadata.?name.orValue('') == 'config-teardown' || object.metadata.?labels[?'teardown.dev/rules'].orValue('') == 'true'
      - name: other-data
        expression: oldObject == null || object.?data != oldObject.?data || object.?binaryData != oldObject.?binaryData
      # An upgrade writes the defaults for the next function, which may allow more than this one.
      - name: for-this-function
        expression: |-
          !object.metadata.?annotations[?'checksum/teardown'].hasValue() ||
          (oldObject != null && object.metadata.?annotations[?'checksum/teardown'] == oldObject.metadata.?annotations[?'checksum/teardown'])
  - name: policy.teardown.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "teardown-system", name: teardown-gate}
    namespaceSelector:
      matchExpressions: [{"key":"teardown.dev/mode","operator":"In","values":["observe","enforce","strict"]}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
    matchConditions:
      - name: a-policy
        expression: object.metadata.?name.orValue('') == 'config-teardown' || object.metadata.?labels[?'teardown.dev/rules'].orValue('') == 'true'
      - name: other-data
        expression: oldObject == null || object.?data != oldObject.?data || object.?binaryData != oldObject.?binaryData
      # An upgrade writes the defaults for the next function, which may allow more than this one.
      - name: for-this-function
        expression: |-
          !object.metadata.?annotations[?'checksum/teardown'].hasValue() ||
          (oldObject != null && object.metadata.?annotations[?'checksum/teardown'] == oldObject.metadata.?annotations[?'checksum/teardown'])
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: teardown-namespaces
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  mode: Resource
  serviceAccountName: teardown-source
  resources:
    - apiVersion: v1
      kind: Namespace
      selector:
        matchExpressions:
          - {key: teardown.dev/mode, operator: Exists}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: teardown}
---
# One source for each API group, so that a missing group stops no other.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: teardown-apps
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  mode: Resource
  serviceAccountName: teardown-source
  # The adapter restarts whenever the matches change; with {} that would be at every new namespace.
  namespaceSelector:
    matchExpressions:
      - {key: teardown.dev/mode, operator: Exists}
  resources:
    - apiVersion: apps/v1
      kind: StatefulSet
    - apiVersion: apps/v1
      kind: ReplicaSet
    - apiVersion: apps/v1
      kind: Deployment
    - apiVersion: apps/v1
      kind: DaemonSet
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: teardown}
---
# One source for each API group, so that a missing group stops no other.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: teardown-batch
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  mode: Resource
  serviceAccountName: teardown-source
  # The adapter restarts whenever the matches change; with {} that would be at every new namespace.
  namespaceSelector:
    matchExpressions:
      - {key: teardown.dev/mode, operator: Exists}
  resources:
    - apiVersion: batch/v1
      kind: Job
    - apiVersion: batch/v1
      kind: CronJob
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: teardown}
---
# One source for each API group, so that a missing group stops no other.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: teardown-serving-knative-dev
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  mode: Resource
  serviceAccountName: teardown-source
  # The adapter restarts whenever the matches change; with {} that would be at every new namespace.
  namespaceSelector:
    matchExpressions:
      - {key: teardown.dev/mode, operator: Exists}
  resources:
    - apiVersion: serving.knative.dev/v1
      kind: Service
    - apiVersion: serving.knative.dev/v1
      kind: Configuration
    - apiVersion: serving.knative.dev/v1
      kind: Revision
    - apiVersion: serving.knative.dev/v1
      kind: Route
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: teardown}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
---
# Each ping starts a resync, which finds the deletions whose events were lost.
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  schedule: "*/5 * * * *"
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: teardown}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: teardown
  namespace: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  broker: teardown
  # The function's own results match neither, so this Broker can be their sink.
  filters:
    - any:
        - prefix: {type: dev.knative.apiserver.}
        - exact: {type: dev.knative.sources.ping}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: teardown}
  # Few retries: they stall the source's later events, and a resync finds what was lost.
  delivery:
    retry: 5
    backoffPolicy: exponential
    backoffDelay: PT0.2S
---
# Confines the function's own service account, and no one else. It covers every
# resource, so that it also bounds rights that were aggregated or bound later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-fence
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
    excludeResourceRules:
      - {apiGroups: [authentication.k8s.io, authorization.k8s.io], apiVersions: ["*"], operations: ["*"], resources: ["*"]}
  matchConditions:
    - name: the-function
      expression: request.userInfo.username == 'system:serviceaccount:teardown-system:teardown'
  variables:
    - name: resource
      expression: |-
        request.resource.group + '/' + request.resource.resource +
        (has(request.subResource) && request.subResource != '' ? '/' + request.subResource : '')
    - name: namespaced
      expression: has(request.namespace) && request.namespace != '' && variables.resource != '/namespaces'
    - name: home
      expression: variables.namespaced && request.namespace == 'teardown-system'
    - name: mode
      expression: |-
        variables.namespaced && has(namespaceObject.metadata.labels) &&
        'teardown.dev/mode' in namespaceObject.metadata.labels
          ? namespaceObject.metadata.labels['teardown.dev/mode'] : ''
    - name: acts
      expression: variables.mode in ['enforce', 'strict']
    - name: event
      expression: variables.resource == '/events' && request.operation != 'DELETE'
    - name: record
      expression: |-
        variables.home && variables.resource == '/configmaps' &&
        [object, oldObject].all(o, o == null || o.metadata.?labels[?'teardown.dev/stored'].hasValue())
    - name: credentials
      expression: variables.home && variables.resource == '/secrets' && request.name == 'teardown-gate' && request.operation == 'UPDATE'
    - name: registration
      expression: |-
        request.resource.group == 'admissionregistration.k8s.io' &&
        request.resource.resource in ['validatingwebhookconfigurations', 'mutatingwebhookconfigurations'] &&
        request.name == 'teardown-gate' && request.operation == 'UPDATE'
    - name: eviction
      expression: variables.resource == '/pods/eviction'
    - name: exec
      expression: variables.resource == '/pods/exec'
    - name: podUpdate
      expression: request.resource.group == '' && request.resource.resource == 'pods' && request.operation == 'UPDATE'
    # The operation, where it is none of those.
    - name: operation
      expression: |-
        variables.event || variables.record || variables.credentials || variables.registration ||
        variables.eviction || variables.exec || variables.podUpdate ? '' : request.operation
    - name: annotations
      expression: "[object, oldObject].map(side, side.metadata.?annotations.orValue({}))"
    - name: ours
      expression: "['teardown.dev/keep', 'teardown.dev/foreground']"
    - name: before
      expression: oldObject.metadata.?finalizers.orValue([])
    - name: after
      expression: object.metadata.?finalizers.orValue([])
    # A Service's label teardown.dev/keep counts as part of the finalizer of that name.
    - name: labels
      expression: "[object, oldObject].map(side, side.metadata.?labels.orValue({}))"
    - name: keepLabel
      expression: variables.labels.map(side, side[?'teardown.dev/keep'].orValue(''))
  validations:
    - message: teardown writes Events only in its own namespace and in those that opted in
      reason: Forbidden
      expression: "!variables.event || variables.home || variables.acts || variables.mode == 'observe'"
    - message: teardown evicts only in namespaces labelled teardown.dev/mode=enforce or strict
      reason: Forbidden
      expression: "!variables.eviction || variables.acts"
    - message: teardown runs commands only in namespaces labelled teardown.dev/mode=enforce or strict
      reason: Forbidden
      expression: "!variables.exec || variables.acts"
    - message: teardown changes only the data of its webhook's Secret
      reason: Forbidden
      expression: |-
        !variables.credentials || (
          [object, oldObject].all(side, side.all(k, k in ['metadata', 'data'] ||
            (k in object && k in oldObject && object[k] == oldObject[k]))) &&
          [object.metadata, oldObject.metadata].all(side, side.all(k, k in ['managedFields', 'resourceVersion'] ||
            (k in object.metadata && k in oldObject.metadata && object.metadata[k] == oldObject.metadata[k]))))
    - message: teardown changes only the caBundle and path of its webhooks
      reason: Forbidden
      expression: |-
        !variables.registration || (
          [object.metadata, oldObject.metadata].all(side, side.all(k, k in ['generation', 'managedFields', 'resourceVersion'] ||
            (k in object.metadata && k in oldObject.metadata && object.metadata[k] == oldObject.metadata[k]))) &&
          object.?webhooks.orValue([]).map(w, w.name) == oldObject.?webhooks.orValue([]).map(w, w.name) &&
          object.?webhooks.orValue([]).all(a, oldObject.webhooks.all(b, a.name != b.name || (
            [a, b].all(side, side.all(k, k in ['clientConfig'] ||
              (k in a && k in b && a[k] == b[k]))) &&
            [a.clientConfig, b.clientConfig].all(side, side.all(k, k in ['caBundle', 'service'] ||
              (k in a.clientConfig && k in b.clientConfig && a.clientConfig[k] == b.clientConfig[k]))) &&
            has(a.clientConfig.service) && has(b.clientConfig.service) &&
            [a.clientConfig.service, b.clientConfig.service].all(side, side.all(k, k in ['path'] ||
              (k in a.clientConfig.service && k in b.clientConfig.service && a.clientConfig.service[k] == b.clientConfig.service[k])))))))
    - message: teardown creates nothing but Events and its own records
      reason: Forbidden
      expression: variables.operation in ['', 'UPDATE', 'DELETE']
    - message: teardown deletes only in namespaces labelled teardown.dev/mode=enforce or strict
      reason: Forbidden
      expression: variables.operation != 'DELETE' || variables.acts
    - message: teardown deletes only what has an owner, is terminating, or is in a terminating namespace
      reason: Forbidden
      expression: |-
        variables.operation != 'DELETE' ||
        has(oldObject.metadata.ownerReferences) ||
        has(oldObject.metadata.deletionTimestamp) ||
        has(namespaceObject.metadata.deletionTimestamp)
    - message: teardown deletes only the EndpointSlices of a Service that it kept
      reason: Forbidden
      expression: |-
        variables.operation != 'DELETE' || variables.resource != 'discovery.k8s.io/endpointslices' || (
          oldObject.metadata.?ownerReferences.orValue([]).size() == 1 &&
          oldObject.metadata.ownerReferences.all(o, o.apiVersion == 'v1' && o.kind == 'Service' &&
            o.uid == oldObject.metadata.?labels[?'teardown.dev/keep'].orValue('')))
    - message: teardown changes pods only in namespaces labelled teardown.dev/mode=enforce or strict
      reason: Forbidden
      expression: "!variables.podUpdate || variables.acts"
    - message: teardown changes nothing of a pod but to give it the lowest deletion cost
      reason: Forbidden
      expression: |-
        !variables.podUpdate || (
          variables.resource == '/pods' &&
          variables.annotations[0][?'controller.kubernetes.io/pod-deletion-cost'].orValue('') == '-2147483648' &&
          [variables.annotations[0], variables.annotations[1]].all(side, side.all(k, k in ['controller.kubernetes.io/pod-deletion-cost'] ||
            (k in variables.annotations[0] && k in variables.annotations[1] && variables.annotations[0][k] == variables.annotations[1][k]))) &&
          [object.metadata, oldObject.metadata].all(side, side.all(k, k in ['annotations', 'managedFields', 'resourceVersion'] ||
            (k in object.metadata && k in oldObject.metadata && object.metadata[k] == oldObject.metadata[k]))) &&
          [object, oldObject].all(side, side.all(k, k in ['metadata'] ||
            (k in object && k in oldObject && object[k] == oldObject[k]))))
    - message: teardown changes nothing but its own finalizers
      reason: Forbidden
      expression: |-
        variables.operation != 'UPDATE' || (
          [object, oldObject].all(side,
            side.all(k, k == 'metadata' || (k in object && k in oldObject && object[k] == oldObject[k])) &&
            side.metadata.all(k, k in ['finalizers', 'labels', 'managedFields', 'resourceVersion'] ||
              (k in object.metadata && k in oldObject.metadata && object.metadata[k] == oldObject.metadata[k]))) &&
          variables.labels.all(side, side.all(k, (k == 'teardown.dev/keep' && variables.resource == '/services') ||
            variables.labels.all(other, k in other && other[k] == side[k]))) &&
          (variables.keepLabel[0] in ['', variables.keepLabel[1]] ||
            (variables.keepLabel[0] == object.metadata.uid && 'teardown.dev/keep' in variables.after)) &&
          variables.before.filter(f, !(f in variables.ours)) == variables.after.filter(f, !(f in variables.ours)))
    # Removing them is allowed everywhere, so that opting out leaves nothing stuck.
    - message: teardown adds finalizers only in namespaces labelled teardown.dev/mode=enforce or strict
      reason: Forbidden
      expression: |-
        variables.operation != 'UPDATE' || variables.acts ||
        (variables.after.all(f, f in variables.before) && variables.keepLabel[0] in ['', variables.keepLabel[1]])
---
# Only a pod's first delete sets its grace period, so in strict namespaces the garbage collector and
# the namespace controller wait for the function, even while it is down. No one else is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-gate
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["teardown-system", kube-system]
        - {key: teardown.dev/mode, operator: In, values: [strict]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      # A Service that is deleted in the foreground loses these at once, whatever its finalizers.
      - {apiGroups: [discovery.k8s.io], apiVersions: [v1], operations: [DELETE], resources: [endpointslices]}
      # Once its Route is gone, the autoscaler stops a revision's pods with their full grace period.
      - {apiGroups: [serving.knative.dev], apiVersions: [v1], operations: [DELETE], resources: [routes, configurations]}
  matchConditions:
    - name: cascade
      expression: |-
        request.userInfo.username == 'system:serviceaccount:kube-system:generic-garbage-collector' ||
        (request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller' &&
          request.resource.resource == 'pods')
    - name: sets-the-grace-period
      expression: |-
        !has(oldObject.metadata.deletionTimestamp) || (request.resource.resource == 'pods' &&
          oldObject.metadata.?deletionGracePeriodSeconds.orValue(0) > oldObject.spec.terminationGracePeriodSeconds)
    - name: may-be-running-and-not-skipped
      expression: |-
        request.resource.resource != 'pods' || (
          has(oldObject.spec.nodeName) &&
          !(oldObject.status.?phase.orValue('') in ['Succeeded', 'Failed']) &&
          oldObject.metadata.?labels[?'teardown.dev/skip'].orValue('').lowerAscii() != 'true')
    - name: owned-only-by-workloads-or-a-kept-service
      expression: |-
        request.resource.resource == 'endpointslices' ?
          oldObject.metadata.?ownerReferences.orValue([]).size() == 1 &&
          oldObject.metadata.ownerReferences.all(o, o.apiVersion == 'v1' && o.kind == 'Service' &&
            o.uid == oldObject.metadata.?labels[?'teardown.dev/keep'].orValue('')) :
        has(oldObject.metadata.ownerReferences) &&
        oldObject.metadata.ownerReferences.all(o, o.apiVersion + '/' + o.kind in [
          'apps/v1/StatefulSet',
          'apps/v1/ReplicaSet',
          'apps/v1/Deployment',
          'apps/v1/DaemonSet',
          'batch/v1/Job',
          'batch/v1/CronJob',
          'serving.knative.dev/v1/Service',
          'serving.knative.dev/v1/Configuration',
          'serving.knative.dev/v1/Revision',
          'serving.knative.dev/v1/Route'])
  validations:
    - message: held until teardown reaches this object
      expression: "false"
---
# When refused a pod, the namespace controller still deletes the NetworkPolicies,
# Secrets and Services under it. This makes it wait until it has been through a
# round in which the gate refused it nothing: by then every pod is
# terminating. It reports each round's refusals in the namespace's status. Looking at the
# pods themselves, as parameters, would make everyone's deletes cost O(pods).
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-pods-first
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["teardown-system", kube-system]
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [DELETE], resources: ["*"], scope: Namespaced}
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  matchConditions:
    - name: namespace-controller
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
  variables:
    - name: refusals
      expression: |-
        namespaceObject.status.?conditions.orValue([]).filter(c, c.type == 'NamespaceDeletionContentFailure').map(c, c.?message.orValue(''))
    # The gate says this once only pods with a waitFor are left. Their operator has work only when its objects are deleted.
    - name: operatorWaits
      expression: variables.refusals.exists(m, m.contains('it stays until the finalizers of its operator are gone'))
  validations:
    - message: held until teardown has reached this namespace's pods
      expression: variables.operatorWaits || variables.refusals.exists(m, !m.contains("'teardown-gate'"))
    - message: kept for an operator that is still at work
      expression: |-
        !variables.operatorWaits || !(request.resource.group + '/' + request.resource.resource in [
          '/serviceaccounts', '/secrets', '/configmaps', '/services', '/endpoints', 'discovery.k8s.io/endpointslices', 'coordination.k8s.io/leases',
          'rbac.authorization.k8s.io/roles', 'rbac.authorization.k8s.io/rolebindings', 'networking.k8s.io/networkpolicies'])
---
# For `teardown doctor`: if a ConfigMap with this label gets collected, the garbage
# collector does go by the name that the gate knows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-probe
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "teardown-system"}
    objectSelector:
      matchLabels: {teardown.dev/probe: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [configmaps]}
  validations:
    - message: only the garbage collector deletes a probe; remove its label teardown.dev/probe first
      expression: |-
        request.userInfo.username == 'system:serviceaccount:kube-system:generic-garbage-collector' ||
        has(namespaceObject.metadata.deletionTimestamp)
---
# An object that one of our finalizers holds would accept a reinstall, and then vanish.
# Installers are known by their field manager. No one else is refused, so whatever a
# controller or an operator does to finish the deletion goes through.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-reinstall
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["teardown-system", kube-system]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
      - {apiGroups: ["apps"], apiVersions: ["*"], operations: [UPDATE], resources: [statefulsets]}
      - {apiGroups: ["apps"], apiVersions: ["*"], operations: [UPDATE], resources: [deployments]}
      - {apiGroups: ["apps"], apiVersions: ["*"], operations: [UPDATE], resources: [daemonsets]}
      - {apiGroups: ["batch"], apiVersions: ["*"], operations: [UPDATE], resources: [jobs]}
      - {apiGroups: ["batch"], apiVersions: ["*"], operations: [UPDATE], resources: [cronjobs]}
      - {apiGroups: ["serving.knative.dev"], apiVersions: ["*"], operations: [UPDATE], resources: [services]}
      - {apiGroups: ["cluster.x-k8s.io"], apiVersions: ["*"], operations: [UPDATE], resources: [machinedeployments]}
      - {apiGroups: ["cluster.x-k8s.io"], apiVersions: ["*"], operations: [UPDATE], resources: [machinesets]}
  matchConditions:
    - name: held-by-our-finalizer
      expression: |-
        has(oldObject.metadata.deletionTimestamp) &&
        oldObject.metadata.?finalizers.orValue([]).exists(f, f in ['teardown.dev/keep', 'teardown.dev/foreground'])
    - name: an-installer
      expression: |-
        has(request.options.fieldManager) && request.options.fieldManager in [
          "kubectl",
          "kubectl-client-side-apply",
          "kubectl-replace",
          "helm",
          "argocd-controller",
          "kustomize-controller",
          "helm-controller"]
  validations:
    - expression: oldObject.metadata.finalizers.exists(f, !(f in object.metadata.?finalizers.orValue([])))
      reason: Forbidden
      messageExpression: |-
        request.kind.kind + ' ' + request.name + ' has been deleted, and teardown keeps it only until ' +
        ('teardown.dev/keep' in oldObject.metadata.finalizers ? 'the pods that it serves' : 'its descendants') +
        ' are gone. It would then vanish with this change. Install again after: kubectl wait --for=delete --timeout=-1s -n ' +
        request.namespace + ' ' + request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group) +
        '/' + request.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-fence
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  policyName: teardown-fence
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-gate-strict
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  policyName: teardown-gate
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-pods-first
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  policyName: teardown-pods-first
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: teardown.dev/mode, operator: In, values: [enforce, strict]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-probe
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  policyName: teardown-probe
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-reinstall
  labels:
    app.kubernetes.io/part-of: teardown
spec:
  policyName: teardown-reinstall
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: teardown.dev/mode, operator: In, values: [enforce, strict]}
