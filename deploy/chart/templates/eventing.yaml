{{- if and (ne .Values.variant "standalone") .Values.eventing.enabled }}
{{- /* A source dies on an API group that is missing, so kinds that are only foreground owners get one only where they are served. */}}
{{- $watched := list }}
{{- $seen := dict }}
{{- range include "teardown.kinds" (list . "workload" "foreground") | fromJsonArray }}
  {{- $kind := printf "%s.%s" .kind .group }}
  {{- if or (has "workload" .roles) (and ($.Capabilities.APIVersions.Has .apiVersion) (not (hasKey $seen $kind))) }}
    {{- $_ := set $seen $kind true }}
    {{- $watched = append $watched . }}
  {{- end }}
{{- end }}
{{- $groups := dict }}
{{- range $watched }}
  {{- $name := .group | default "core" | replace "." "-" }}
  {{- $_ := set $groups $name (append (get $groups $name | default list) (pick . "apiVersion" "kind") | uniq) }}
{{- end -}}
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
  {{- with .Values.eventing.brokerClass }}
  annotations:
    eventing.knative.dev/broker.class: {{ quote . }}
  {{- end }}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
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
{{- if .Values.eventing.apiServerSources }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: teardown-source
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-source
  labels: {{- include "teardown.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- include "teardown.rules" (list (toJson $watched) "get" "list" "watch") | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: teardown-source
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{ include "teardown.binding" (list . "ClusterRole" "teardown-source" "teardown-source") }}
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: teardown-namespaces
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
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
{{- range $name, $resources := $groups }}
---
# One source for each API group, so that a missing group stops no other.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: teardown-{{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "teardown.labels" $ | nindent 4 }}
spec:
  mode: Resource
  serviceAccountName: teardown-source
  # The adapter restarts whenever the matches change; with {} that would be at every new namespace.
  namespaceSelector:
    matchExpressions:
      - {key: teardown.dev/mode, operator: Exists}
  resources: {{- toYaml $resources | nindent 4 }}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: teardown}
{{- end }}
{{- end }}
{{- if .Values.eventing.ping.enabled }}
---
# Each ping starts a resync, which finds the deletions whose events were lost.
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.eventing.ping.schedule }}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: teardown}
{{- end }}
{{- end }}
