{{/*
Labels of every object. app.kubernetes.io/name is not among them: the gate and
its Service take any Ready pod named teardown for the function.
*/}}
{{- define "teardown.labels" -}}
app.kubernetes.io/part-of: teardown
{{- end }}

{{- define "teardown.functionLabels" -}}
app.kubernetes.io/name: teardown
{{ include "teardown.labels" . }}
{{- end }}

{{/*
The kinds that have any of the given roles, each with its API group, as a JSON
list. Takes (list $ ROLE...).
*/}}
{{- define "teardown.kinds" -}}
{{- $values := (first .).Values }}
{{- $roles := rest . }}
{{- $found := list }}
{{- range $kind := concat $values.kinds $values.extraKinds }}
  {{- $wanted := false }}
  {{- range $roles }}{{ $wanted = or $wanted (has . $kind.roles) }}{{ end }}
  {{- if $wanted }}
    {{- $group := regexReplaceAll "/?[^/]*$" $kind.apiVersion "" }}
    {{- $found = append $found (merge (dict "group" $group) $kind) }}
  {{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/* RBAC rules, one for each API group. Takes (list KINDS_AS_JSON VERB...). */}}
{{- define "teardown.rules" -}}
{{- $verbs := rest . }}
{{- $groups := dict }}
{{- range fromJsonArray (first .) }}
  {{- $_ := set $groups .group (append (get $groups .group | default list) .resource | uniq) }}
{{- end }}
{{- range $group, $resources := $groups }}
- apiGroups: [{{ quote $group }}]
  resources: [{{ join ", " $resources }}]
  verbs: [{{ join ", " $verbs }}]
{{- end }}
{{- end }}

{{/* What it takes to judge and end a teardown: shared by the function and the uninstall Job. */}}
{{- define "teardown.clusterRules" -}}
- apiGroups: [""]
  resources: [namespaces, pods, services, configmaps]
  verbs: [get, list, watch]
{{- /* The function patches a pod's deletion cost, and the Job the label that hands a pod back to the collector. */}}
- apiGroups: [""]
  resources: [pods]
  verbs: [delete, patch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch]
{{- /* Whatever the value kinds lists: a scale-in or a rollout is checked against these owners. */}}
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
{{- include "teardown.rules" (list (include "teardown.kinds" (list . "workload" "foreground" "deletable" "descendant")) "get" "list" "watch") }}
{{- include "teardown.rules" (list (include "teardown.kinds" (list . "workload" "foreground" "deletable")) "delete") }}
{{- include "teardown.rules" (list (include "teardown.kinds" (list . "foreground")) "patch") }}
{{- end }}

{{- define "teardown.aggregationRule" -}}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        teardown.dev/aggregate-to-teardown: "true"
{{- end }}

{{/* The body of a binding. Takes (list $ ROLE_KIND ROLE_NAME SERVICE_ACCOUNT). */}}
{{- define "teardown.binding" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ index . 3 }}
    namespace: {{ (first .).Release.Namespace }}
{{- end }}

{{/* Were the function's own namespace held, the function would wait for itself. */}}
{{- define "teardown.neverHeld" -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [{{ quote .Release.Namespace }}, kube-system]
{{- end }}

{{/* CEL: the EndpointSlice has its Service's label teardown.dev/keep, whose value is that Service's UID. */}}
{{- define "teardown.keptEndpointSlice" -}}
oldObject.metadata.?ownerReferences.orValue([]).size() == 1 &&
oldObject.metadata.ownerReferences.all(o, o.apiVersion == 'v1' && o.kind == 'Service' &&
  o.uid == oldObject.metadata.?labels[?'teardown.dev/keep'].orValue(''))
{{- end }}

{{/* CEL: the pod has a node, has not finished, and is not left to Kubernetes. */}}
{{- define "teardown.mayRunAndNotSkipped" -}}
has(oldObject.spec.nodeName) &&
!(oldObject.status.?phase.orValue('') in ['Succeeded', 'Failed']) &&
oldObject.metadata.?labels[?'teardown.dev/skip'].orValue('').lowerAscii() != 'true'
{{- end }}

{{/*
CEL: this delete would set the object's grace period, or cut it. The API server judges a refused
delete again if ours has landed meanwhile, and by then has filled in the pod's own grace period.
*/}}
{{- define "teardown.setsGrace" -}}
!has(oldObject.metadata.deletionTimestamp) || (request.resource.resource == 'pods' &&
  oldObject.metadata.?deletionGracePeriodSeconds.orValue(0) > oldObject.spec.terminationGracePeriodSeconds)
{{- end }}

{{/* CEL: two maps differ in none but the given keys. Takes (list A B KEY...). */}}
{{- define "teardown.sameExcept" -}}
{{- $a := index . 0 }}{{ $b := index . 1 -}}
[{{ $a }}, {{ $b }}].all(side, side.all(k, k in ['{{ slice . 2 | join "', '" }}'] ||
  (k in {{ $a }} && k in {{ $b }} && {{ $a }}[k] == {{ $b }}[k])))
{{- end }}

{{/* Set on the container, since Knative refuses a pod-level securityContext by default. */}}
{{- define "teardown.restricted" -}}
securityContext:
  runAsNonRoot: true
  {{- with .Values.runAsUser }}
  runAsUser: {{ int64 . }}
  {{- end }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{/* Where a pod runs and how it pulls. Takes (list $ SCHEDULING). */}}
{{- define "teardown.placement" -}}
{{- $fields := deepCopy (index . 1) }}
{{- with (first .).Values.imagePullSecrets }}{{ $_ := set $fields "imagePullSecrets" . }}{{ end }}
{{- with $fields }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* Only a preference, so that a cluster of one node still runs every replica. */}}
{{- define "teardown.spread" -}}
- topologyKey: kubernetes.io/hostname
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels: {app.kubernetes.io/name: teardown}
  matchLabelKeys: [pod-template-hash]
{{- end }}

{{- define "teardown.installEnv" -}}
{{- $kinds := list }}
{{- range include "teardown.kinds" (list . "workload") | fromJsonArray }}
  {{- $kinds = append $kinds (printf "%s.%s" .kind .group | trimSuffix ".") }}
{{- end -}}
- name: SYSTEM_NAMESPACE
  value: {{ quote .Release.Namespace }}
- name: KINDS
  value: {{ uniq $kinds | join "," | quote }}
- name: GATE
  value: {{ .Values.gate }}
{{- end }}

{{/* A scalar as the user wrote it: Helm reads 1000000 as the float 1e+06. */}}
{{- define "teardown.scalar" -}}
{{- if kindIs "string" . }}{{ toJson . }}{{ else }}{{ toJson . | quote }}{{ end }}
{{- end }}

{{/* The function's pod, the same in both variants but for its arguments. */}}
{{- define "teardown.podTemplate" -}}
{{- $knative := eq .Values.variant "knative" }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if $knative }}
  {{- $_ := set $annotations "autoscaling.knative.dev/min-scale" (ternary 0 .Values.replicas .Values.scaleToZero | toString) }}
  {{- $_ := set $annotations "autoscaling.knative.dev/max-scale" (toString .Values.replicas) }}
{{- end }}
{{- /* Knative refuses these fields by default, so only standalone gets them unasked. */}}
{{- $scheduling := deepCopy .Values.scheduling }}
{{- if and (not $knative) (not (hasKey $scheduling "priorityClassName")) }}
  {{- $_ := set $scheduling "priorityClassName" "teardown" }}
{{- end }}
{{- if and (not $knative) (gt (int .Values.replicas) 1) (not (hasKey $scheduling "topologySpreadConstraints")) }}
  {{- $_ := set $scheduling "topologySpreadConstraints" (include "teardown.spread" . | fromYamlArray) }}
{{- end -}}
metadata:
  labels: {{- include "teardown.functionLabels" . | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: teardown
  enableServiceLinks: false
  {{- if .Values.hostNetwork }}
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  {{- end }}
  {{- with include "teardown.placement" (list . $scheduling) }}{{ nindent 2 . }}{{ end }}
  containers:
    - name: teardown
      image: {{ .Values.image }}
      imagePullPolicy: {{ .Values.imagePullPolicy }}
      args: [serve{{ if or (not $knative) (not .Values.eventing.apiServerSources) }}, --watch{{ end }}]
      ports:
        - containerPort: {{ int .Values.ports.http }}
          name: {{ ternary "http1" "http" $knative }}
        {{- /* Knative allows one port here, and the webhook's Service needs no entry. */}}
        {{- if and (eq .Values.gate "webhook") (not $knative) }}
        - containerPort: {{ int .Values.ports.webhook }}
          name: webhook
        {{- end }}
      env:
        {{- include "teardown.installEnv" . | nindent 8 }}
        {{- /* Knative sets PORT itself, and refuses it here. */}}
        {{- if not $knative }}
        - name: PORT
          value: {{ include "teardown.scalar" .Values.ports.http }}
        {{- end }}
        - name: WEBHOOK_PORT
          value: {{ include "teardown.scalar" .Values.ports.webhook }}
        - name: LOG_LEVEL
          value: {{ .Values.logLevel }}
        - name: KUBE_API_QPS
          value: {{ include "teardown.scalar" .Values.kubeAPIQPS }}
        {{- with .Values.sink }}
        - name: K_SINK
          value: {{ quote . }}
        {{- end }}
        {{- with .Values.sinkCACerts }}
        - name: K_CA_CERTS
          value: {{ quote . }}
        {{- end }}
        {{- if .Values.scaleToZero }}
        - name: KEEP_AWAKE_URL
          value: http://teardown.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
        {{- end }}
        {{- if .Values.reaper.enabled }}
        - name: REAPER
          value: "true"
        {{- end }}
        {{- if .Values.certManager.enabled }}
        - name: WEBHOOK_TLS_SECRET
          value: teardown-gate-issued
        {{- end }}
        {{- $limits := deepCopy .Values.ceilings }}
        {{- if not .Values.exec.enabled }}{{ $_ := set $limits "ALLOW_EXEC_HOOKS" false }}{{ end }}
        {{- range $name, $value := $limits }}
        - name: {{ $name }}
          value: {{ include "teardown.scalar" $value }}
        {{- end }}
      # In enforce only a Ready pod holds anything, so readiness is asked often.
      readinessProbe:
        httpGet: {path: /health/readiness, port: {{ int .Values.ports.http }}}
        periodSeconds: 1
        timeoutSeconds: 3
        failureThreshold: 5
      livenessProbe:
        httpGet: {path: /health/liveness, port: {{ int .Values.ports.http }}}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      resources: {{- toYaml .Values.resources | nindent 8 }}
      {{- include "teardown.restricted" . | nindent 6 }}
  {{- with .Values.sinkAudience }}
      volumeMounts:
        - {name: sink-token, mountPath: /oidc, readOnly: true}
  volumes:
    - name: sink-token
      projected:
        sources:
          - serviceAccountToken: {audience: {{ quote . }}, path: token, expirationSeconds: 3600}
  {{- end }}
{{- end }}
