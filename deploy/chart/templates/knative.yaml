{{- if eq .Values.variant "knative" -}}
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "teardown.functionLabels" . | nindent 4 }}
    networking.knative.dev/visibility: cluster-local
spec:
  template: {{- include "teardown.podTemplate" . | nindent 4 }}
{{- end }}
