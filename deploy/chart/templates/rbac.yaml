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
  # In observe, to warn of one that keeps a hook from its pod.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  {{- if eq .Values.gate "webhook" }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [teardown-gate]
    verbs: [get, watch, patch]
  {{- end }}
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
{{- if .Values.exec.enabled }}
---
# Bound nowhere. A namespace that wants exec hooks binds it to the service account teardown.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-exec
  labels: {{- include "teardown.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
{{- end }}
---
# The records of open teardowns, and the webhook's certificate.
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
  {{- if eq .Values.gate "webhook" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [teardown-gate]
    verbs: [get, watch, update]
  {{- end }}
  {{- if .Values.certManager.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [teardown-gate-issued]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{ include "teardown.binding" (list . "Role" "teardown" "teardown") }}
