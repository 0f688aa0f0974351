{{- define "teardown.uninstallMetadata" -}}
labels: {{- include "teardown.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.releaseOnUninstall -}}
# Runs once the function and the gate are gone, so nothing can be held or given
# a finalizer behind its back. The collector would get to the held pods too, but
# only at its next retry, which may be many minutes away.
apiVersion: batch/v1
kind: Job
metadata:
  name: teardown-release
  namespace: {{ .Release.Namespace }}
  {{- include "teardown.uninstallMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
    # Its log warns of each teardown that the uninstall cuts short.
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: teardown-release
        {{- include "teardown.labels" . | nindent 8 }}
    spec:
      serviceAccountName: teardown-release
      restartPolicy: Never
      {{- with include "teardown.placement" (list . .Values.scheduling) }}{{ nindent 6 . }}{{ end }}
      containers:
        - name: release
          image: {{ .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [release, --all-namespaces, --yes]
          env: {{- include "teardown.installEnv" . | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- include "teardown.restricted" . | nindent 10 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: teardown-release
  namespace: {{ .Release.Namespace }}
  {{- include "teardown.uninstallMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-release
  {{- include "teardown.uninstallMetadata" . | nindent 2 }}
rules:
  {{- include "teardown.clusterRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-release-aggregated
  {{- include "teardown.uninstallMetadata" . | nindent 2 }}
{{ include "teardown.aggregationRule" . }}
{{- range list "teardown-release" "teardown-release-aggregated" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ . }}
  {{- include "teardown.uninstallMetadata" $ | nindent 2 }}
{{ include "teardown.binding" (list $ "ClusterRole" . "teardown-release") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: teardown-release
  namespace: {{ .Release.Namespace }}
  {{- include "teardown.uninstallMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: teardown-release
  namespace: {{ .Release.Namespace }}
  {{- include "teardown.uninstallMetadata" . | nindent 2 }}
{{ include "teardown.binding" (list . "Role" "teardown-release" "teardown-release") }}
{{- end }}
