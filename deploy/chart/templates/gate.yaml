{{- $workloads := include "teardown.kinds" (list . "workload") | fromJsonArray }}
{{- $knativeServices := false }}
{{- range $workloads }}
  {{- if and (eq .group "serving.knative.dev") (eq .kind "Service") }}{{ $knativeServices = true }}{{ end }}
{{- end -}}
# Only a pod's first delete sets its grace period, so in strict namespaces the garbage collector and
# the namespace controller wait for the function, even while it is down. No one else is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-gate
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "teardown.neverHeld" . | nindent 4 }}
        - {key: teardown.dev/mode, operator: In, values: [strict]}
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
    - message: held until teardown reaches this object
      expression: "false"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-gate-strict
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  policyName: teardown-gate
  validationActions: [Deny]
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
