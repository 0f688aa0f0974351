{{- if and (gt (int .Values.replicas) 1) (not .Values.scaleToZero) -}}
# The gate fails open, so a node's drain must not take the last replica before the pods that it is to drain.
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
