apiVersion: v1
kind: ServiceAccount
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
---
# RBAC cannot select namespaces by label. teardown-fence confines these writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown
  labels: {{- include "teardown.labels" . | nindent 4 }}
rules:
  {{- include "teardown.clusterRules" . | nindent 2 }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [teardown-hooks]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: teardown
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{ include "teardown.binding" (list . "ClusterRole" "teardown" "teardown") }}
---
# Lets an operator's own chart show the function its custom kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-aggregated
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{ include "teardown.aggregationRule" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: teardown-aggregated
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{ include "teardown.binding" (list . "ClusterRole" "teardown-aggregated" "teardown") }}
---
# The records of open teardowns.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{ include "teardown.binding" (list . "Role" "teardown" "teardown") }}
