{{- if eq .Values.variant "standalone" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.functionLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A node has room for one, so with no node to spare an old pod has to stop first.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
    {{- else }}
    # A new pod is Ready before an old one stops, so an upgrade never opens the gate.
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
    {{- end }}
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
{{- if not (hasKey .Values.scheduling "priorityClassName") }}
---
# A class of its own, since some clusters admit system-cluster-critical only with a quota.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: teardown
  labels: {{- include "teardown.labels" . | nindent 4 }}
description: Keeps teardown running while the pods that it drains are preempted or evicted.
value: 1000000000
{{- end }}
{{- end }}
