{{- if .Values.networkPolicy.enabled }}
{{- $peers := .Values.networkPolicy.from }}
{{- if and (ne .Values.variant "standalone") .Values.networkPolicy.knativeNamespaces }}
  {{- $byName := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .Values.networkPolicy.knativeNamespaces }}
  {{- $peers = append $peers (dict "namespaceSelector" (dict "matchExpressions" (list $byName))) }}
{{- end -}}
# Egress stays open: a drain hook may go to any pod, and the API server's address is not known here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: teardown}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        {{- with $peers }}{{ toYaml . | nindent 8 }}{{ end }}
    {{- if eq .Values.gate "webhook" }}
    # No selector names the API server on every cluster.
    - ports: [{protocol: TCP, port: {{ int .Values.ports.webhook }}}]
      {{- with .Values.networkPolicy.apiServer }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
