# For `teardown doctor`: if a ConfigMap with this label gets collected, the garbage
# collector does go by the name that the gate knows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: teardown-probe
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: teardown-probe
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  policyName: teardown-probe
  validationActions: [Deny]
