# Confines the function's own service account, and no one else. It covers every
# resource, so that it also bounds rights that were aggregated or bound later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-fence
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
    excludeResourceRules:
      - {apiGroups: [authentication.k8s.io, authorization.k8s.io], apiVersions: ["*"], operations: ["*"], resources: ["*"]}
  matchConditions:
    - name: the-function
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:teardown'
  variables:
    - name: resource
      expression: |-
        request.resource.group + '/' + request.resource.resource +
        (has(request.subResource) && request.subResource != '' ? '/' + request.subResource : '')
    - name: namespaced
      expression: has(request.namespace) && request.namespace != '' && variables.resource != '/namespaces'
    - name: home
      expression: variables.namespaced && request.namespace == '{{ .Release.Namespace }}'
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
    {{- if .Values.exec.enabled }}
    - message: teardown runs commands only in namespaces labelled teardown.dev/mode=enforce or strict
      reason: Forbidden
      expression: "!variables.exec || variables.acts"
    {{- else }}
    - message: teardown runs no commands in pods, since it was installed with exec.enabled=false
      reason: Forbidden
      expression: "!variables.exec"
    {{- end }}
    - message: teardown changes only the data of its webhook's Secret
      reason: Forbidden
      expression: |-
        !variables.credentials || (
          {{- include "teardown.sameExcept" (list "object" "oldObject" "metadata" "data") | nindent 10 }} &&
          {{- include "teardown.sameExcept" (list "object.metadata" "oldObject.metadata" "managedFields" "resourceVersion") | nindent 10 }})
    - message: teardown changes only the caBundle and path of its webhooks
      reason: Forbidden
      expression: |-
        !variables.registration || (
          {{- include "teardown.sameExcept" (list "object.metadata" "oldObject.metadata" "generation" "managedFields" "resourceVersion") | nindent 10 }} &&
          object.?webhooks.orValue([]).map(w, w.name) == oldObject.?webhooks.orValue([]).map(w, w.name) &&
          object.?webhooks.orValue([]).all(a, oldObject.webhooks.all(b, a.name != b.name || (
            {{- include "teardown.sameExcept" (list "a" "b" "clientConfig") | nindent 12 }} &&
            {{- include "teardown.sameExcept" (list "a.clientConfig" "b.clientConfig" "caBundle" "service") | nindent 12 }} &&
            has(a.clientConfig.service) && has(b.clientConfig.service) &&
            {{- include "teardown.sameExcept" (list "a.clientConfig.service" "b.clientConfig.service" "path") | nindent 12 }}))))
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
          {{- include "teardown.keptEndpointSlice" . | nindent 10 }})
    - message: teardown changes pods only in namespaces labelled teardown.dev/mode=enforce or strict
      reason: Forbidden
      expression: "!variables.podUpdate || variables.acts"
    {{- $cost := "controller.kubernetes.io/pod-deletion-cost" }}
    - message: teardown changes nothing of a pod but to give it the lowest deletion cost
      reason: Forbidden
      expression: |-
        !variables.podUpdate || (
          variables.resource == '/pods' &&
          variables.annotations[0][?'{{ $cost }}'].orValue('') == '-2147483648' &&
          {{- include "teardown.sameExcept" (list "variables.annotations[0]" "variables.annotations[1]" $cost) | nindent 10 }} &&
          {{- include "teardown.sameExcept" (list "object.metadata" "oldObject.metadata" "annotations" "managedFields" "resourceVersion") | nindent 10 }} &&
          {{- include "teardown.sameExcept" (list "object" "oldObject" "metadata") | nindent 10 }})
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-fence
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  policyName: teardown-fence
  validationActions: [Deny]
