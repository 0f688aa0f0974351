{{- $workloads := include "teardown.kinds" (list . "workload") | fromJsonArray }}
{{- $webhook := ne .Values.gate "policy" }}
{{- $knativeServices := false }}
{{- range $workloads }}
  {{- if and (eq .group "serving.knative.dev") (eq .kind "Service") }}{{ $knativeServices = true }}{{ end }}
{{- end -}}
# Only a pod's first delete sets its grace period, so the garbage collector and the
# namespace controller are made to wait for the function. No one else is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-gate
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  {{- if $webhook }}
  # The null takes an earlier install's parameters away, however it was made.
  paramKind: null
  {{- else }}
  # Other built-in kinds are unsafe as parameters: kubernetes/kubernetes#130887.
  paramKind: {apiVersion: v1, kind: Pod}
  {{- end }}
  matchConstraints:
    {{- include "teardown.neverHeld" . | nindent 4 }}
        {{- if $webhook }}
        # Said here, so that no binding, however old, can hold an enforce namespace for ever.
        - {key: teardown.dev/mode, operator: In, values: [strict]}
        {{- end }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      # A Service that is deleted in the foreground loses these at once, whatever its finalizers.
      - {apiGroups: [discovery.k8s.io], apiVersions: [v1], operations: [DELETE], resources: [endpointslices]}
      {{- if $knativeServices }}
      # Once its Route is gone, the autoscaler stops a revision's pods with their full grace period.
      - {apiGroups: [serving.knative.dev], apiVersions: [v1], operations: [DELETE], resources: [routes, configurations]}
      {{- end }}
  matchConditions:
    - name: cascade
      expression: |-
        request.userInfo.username == 'system:serviceaccount:kube-system:generic-garbage-collector' ||
        (request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller' &&
          request.resource.resource == 'pods')
    - name: sets-the-grace-period
      expression: |-
        {{- include "teardown.setsGrace" . | nindent 8 }}
    - name: may-be-running-and-not-skipped
      expression: |-
        request.resource.resource != 'pods' || (
          {{- include "teardown.mayRunAndNotSkipped" . | nindent 10 }})
    - name: owned-only-by-workloads-or-a-kept-service
      expression: |-
        request.resource.resource == 'endpointslices' ? {{- include "teardown.keptEndpointSlice" . | nindent 10 }} :
        has(oldObject.metadata.ownerReferences) &&
        oldObject.metadata.ownerReferences.all(o, o.apiVersion + '/' + o.kind in [
        {{- range $i, $kind := $workloads }}{{ if $i }},{{ end }}
          '{{ $kind.apiVersion }}/{{ $kind.kind }}'
        {{- end }}])
  validations:
    {{- if $webhook }}
    - message: held until teardown reaches this object
      expression: "false"
    {{- else }}
    # params is each of the function's pods in turn, or null under the strict binding.
    - message: held until teardown reaches this object
      expression: |-
        params != null &&
        !params.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    {{- end }}
---
{{- if $webhook }}
# Binds nothing, since the policy leaves enforce to the webhook. It overwrites an earlier
# install's binding, which `kubectl apply` would not remove.
{{- else }}
# enforce: holds while a function pod is Ready.
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-gate-enforce
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  policyName: teardown-gate
  validationActions: [Deny]
  {{- if $webhook }}
  paramRef: null
  {{- else }}
  paramRef:
    namespace: {{ .Release.Namespace }}
    selector:
      matchLabels: {app.kubernetes.io/name: teardown}
    parameterNotFoundAction: Allow
  {{- end }}
  matchResources:
    namespaceSelector:
      matchLabels: {teardown.dev/mode: enforce}
---
# strict: always holds.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-gate-strict
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  policyName: teardown-gate
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {teardown.dev/mode: strict}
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
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "teardown.neverHeld" . | nindent 4 }}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [DELETE], resources: ["*"], scope: Namespaced}
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  matchConditions:
    - name: namespace-controller
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
  validations:
    - message: held until teardown has reached this namespace's pods
      expression: |-
        has(namespaceObject.status.conditions) &&
        namespaceObject.status.conditions.exists(c, c.type == 'NamespaceDeletionContentFailure' &&
          !(has(c.message) && c.message.contains("'teardown-gate'")))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-pods-first
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  policyName: teardown-pods-first
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: teardown.dev/mode, operator: In, values: [enforce, strict]}
