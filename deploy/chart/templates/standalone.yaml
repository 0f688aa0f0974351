{{- if eq .Values.variant "standalone" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.functionLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # The new pod is Ready before the old one stops, so an upgrade never opens the gate.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: teardown}
  template: {{- include "teardown.podTemplate" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.functionLabels" . | nindent 4 }}
spec:
  selector: {app.kubernetes.io/name: teardown}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- end }}
