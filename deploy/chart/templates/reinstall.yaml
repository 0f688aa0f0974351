{{- if .Values.installers -}}
# An object that one of our finalizers holds would accept a reinstall, and then vanish.
# Installers are known by their field manager. No one else is refused, so whatever a
# controller or an operator does to finish the deletion goes through.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-reinstall
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "teardown.neverHeld" . | nindent 4 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
      {{- $resources := list }}
      {{- range include "teardown.kinds" (list . "foreground") | fromJsonArray }}{{ $resources = append $resources (pick . "group" "resource") }}{{ end }}
      {{- range uniq $resources }}
      - {apiGroups: [{{ quote .group }}], apiVersions: ["*"], operations: [UPDATE], resources: [{{ .resource }}]}
      {{- end }}
  matchConditions:
    - name: held-by-our-finalizer
      expression: |-
        has(oldObject.metadata.deletionTimestamp) &&
        oldObject.metadata.?finalizers.orValue([]).exists(f, f in ['teardown.dev/keep', 'teardown.dev/foreground'])
    - name: an-installer
      expression: |-
        has(request.options.fieldManager) && request.options.fieldManager in [
        {{- range $i, $name := .Values.installers }}{{ if $i }},{{ end }}
          {{ toJson $name }}
        {{- end }}]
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
  name: teardown-reinstall
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  policyName: teardown-reinstall
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: teardown.dev/mode, operator: In, values: [enforce, strict]}
{{- end }}
