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
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: teardown}
{{- end }}
{{- end }}
