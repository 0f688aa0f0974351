# The cluster-wide defaults. A namespace's own config-teardown overrides them key by key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config-teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
  annotations:
    # Of what decides which policies the function accepts. A write that changes it is not checked.
    checksum/teardown: {{ list .Chart.Version .Values.image .Values.ceilings .Values.exec | toJson | sha256sum | trunc 16 | quote }}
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
