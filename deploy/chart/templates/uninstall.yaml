{{- define "teardown.uninstallMetadata" -}}
labels: {{- include "teardown.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* Takes (list $ NAME HOOK SERVICE_ACCOUNT ARGUMENT...). */}}
{{- define "teardown.uninstallJob" -}}
{{- $root := first . }}{{ $name := index . 1 -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: teardown-{{ $name }}
  namespace: {{ $root.Release.Namespace }}
  labels: {{- include "teardown.labels" $root | nindent 4 }}
  annotations:
    helm.sh/hook: {{ index . 2 }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "1"
    # Its log names each teardown that the uninstall waits for, or cuts short.
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: teardown-{{ $name }}
        {{- include "teardown.labels" $root | nindent 8 }}
    spec:
      serviceAccountName: {{ index . 3 }}
      restartPolicy: Never
      {{- with include "teardown.placement" (list $root $root.Values.scheduling) }}{{ nindent 6 . }}{{ end }}
      containers:
        - name: {{ $name }}
          image: {{ $root.Values.image }}
          imagePullPolicy: {{ $root.Values.imagePullPolicy }}
          args: {{ slice . 4 | toJson }}
          env: {{- include "teardown.installEnv" $root | nindent 12 }}
          resources: {{- toYaml $root.Values.resources | nindent 12 }}
          {{- include "teardown.restricted" $root | nindent 10 }}
{{- end }}

{{- if .Values.releaseOnUninstall -}}
{{- with int .Values.uninstallWaitSeconds -}}
# Runs while the function still does, and only reads.
{{ include "teardown.uninstallJob" (list $ "wait" "pre-delete" "teardown" "pre-uninstall" (printf "--timeout=%ds" .)) }}
---
{{ end -}}
# Runs once the function and the gate are gone, so nothing can be held or given
# a finalizer behind its back. The collector would get to the held pods too, but
# only at its next retry, which may be many minutes away.
{{ include "teardown.uninstallJob" (list . "release" "post-delete" "teardown-release" "release" "--all-namespaces" "--yes") }}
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
