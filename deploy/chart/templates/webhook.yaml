{{/* Takes the timeout in seconds. */}}
{{- define "teardown.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
timeoutSeconds: {{ . }}
{{- end }}

{{- define "teardown.configurationMetadata" -}}
name: teardown-gate
labels: {{- include "teardown.labels" . | nindent 2 }}
annotations:
  # Or AKS rewrites the selectors, and Helm 4 then refuses to upgrade them.
  admissions.enforcer/disabled: "true"
{{- end }}

{{- $controllers := "['system:serviceaccount:kube-system:statefulset-controller', 'system:serviceaccount:kube-system:replicaset-controller']" -}}
# The function fills in each caBundle, and the secret path of each webhook that fails open.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "teardown.configurationMetadata" . | nindent 2 }}
{{- if eq .Values.gate "none" }}
# Empty rather than absent, because `kubectl apply` prunes nothing.
webhooks: []
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "teardown.configurationMetadata" . | nindent 2 }}
webhooks: []
{{- else }}
webhooks:
  # While the function is down, this holds nothing.
  - name: gate.teardown.dev
    failurePolicy: Ignore
    {{- include "teardown.webhook" 5 | nindent 4 }}
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: teardown-gate}
    {{- include "teardown.neverHeld" . | nindent 4 }}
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
            request.userInfo.username in {{ $controllers }}))
      - name: sets-the-grace-period
        expression: |-
          {{- include "teardown.setsGrace" . | nindent 10 }}
      - name: may-be-running-and-not-skipped
        expression: |-
          request.resource.resource != 'pods' || (
            {{- include "teardown.mayRunAndNotSkipped" . | nindent 12 }})
      - name: of-a-kept-service
        expression: |-
          request.resource.resource != 'endpointslices' || (
            {{- include "teardown.keptEndpointSlice" . | nindent 12 }})
  # While the function is down, this holds the scale-in and the rollout of pods that ask
  # for it. Its errors show its URL to tenants, so its path is no secret and proves nothing.
  - name: wait-when-down.teardown.dev
    failurePolicy: Fail
    {{- include "teardown.webhook" 5 | nindent 4 }}
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: teardown-gate, path: /wait-when-down}
    {{- include "teardown.neverHeld" . | nindent 4 }}
        - {key: teardown.dev/mode, operator: In, values: [enforce, strict]}
    objectSelector:
      matchLabels: {teardown.dev/wait-when-down: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
    matchConditions:
      - name: a-workload-controller
        expression: request.userInfo.username in {{ $controllers }}
      - name: not-yet-terminating
        expression: "!has(oldObject.metadata.deletionTimestamp)"
      - name: may-be-running-and-not-skipped
        expression: |-
          {{- include "teardown.mayRunAndNotSkipped" . | nindent 10 }}
  # These refuse a policy that the function would refuse. While it is down, anything gets in.
  {{- $optedIn := dict "key" "teardown.dev/mode" "operator" "In" "values" (list "observe" "enforce" "strict") }}
  {{- $home := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (list .Release.Namespace) }}
  {{- range $name, $namespaces := dict "policy" $optedIn "defaults" $home }}
  - name: {{ $name }}.teardown.dev
    failurePolicy: Ignore
    {{- include "teardown.webhook" 5 | nindent 4 }}
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: teardown-gate}
    namespaceSelector:
      matchExpressions: [{{ toJson $namespaces }}]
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
  {{- end }}
---
# Mutating, because it says yes to an eviction by making it a dry run: the function
# drains the pod first, and then evicts it. While the function is down, evictions go through.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "teardown.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: gate.teardown.dev
    failurePolicy: Ignore
    {{- include "teardown.webhook" 10 | nindent 4 }}
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: teardown-gate}
    {{- include "teardown.neverHeld" . | nindent 4 }}
        - {key: teardown.dev/mode, operator: In, values: [observe, enforce, strict]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    matchConditions:
      - name: not-the-function
        expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:teardown'
  # This changes nothing. It comes before the admission policy of a strict namespace, whose refusal cannot tell of a waitFor.
  - name: namespace.teardown.dev
    failurePolicy: Ignore
    {{- include "teardown.webhook" 5 | nindent 4 }}
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: teardown-gate}
    {{- include "teardown.neverHeld" . | nindent 4 }}
        - {key: teardown.dev/mode, operator: In, values: [strict]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
    matchConditions:
      - name: namespace-controller
        expression: request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
---
# It selects the pods of either variant. The API server cannot call through Knative's ingress.
apiVersion: v1
kind: Service
metadata:
  name: teardown-gate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  selector: {app.kubernetes.io/name: teardown}
  ports:
    - {name: https, port: 443, targetPort: {{ int .Values.ports.webhook }}}
---
# The function keeps its certificate and its secret path here.
apiVersion: v1
kind: Secret
metadata:
  name: teardown-gate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: teardown-gate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
---
# The function takes each renewal from here, and has its authority trusted before it serves it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: teardown-gate
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  secretName: teardown-gate-issued
  commonName: teardown-gate
  dnsNames: [teardown-gate.{{ .Release.Namespace }}.svc]
  issuerRef: {{- .Values.certManager.issuerRef | default (dict "name" "teardown-gate") | toYaml | nindent 4 }}
{{- end }}
{{- end }}
