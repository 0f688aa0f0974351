# The cluster-wide defaults. A namespace's own config-teardown overrides them key by key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config-teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{- with .Values.policy }}
data:
  {{- range $key, $value := . }}
  {{- if kindIs "slice" $value }}
  {{ $key }}: | {{- toYaml $value | nindent 4 }}
  {{- else }}
  {{ $key }}: {{ include "teardown.scalar" $value }}
  {{- end }}
  {{- end }}
{{- end }}
