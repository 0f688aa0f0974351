{{- /* Combinations of values that the schema could refuse only obscurely. */}}
{{- if not (has .Values.gate (list "webhook" "none")) }}
  {{- fail (printf "gate=%s: must be webhook or none. If the API server cannot reach pods, label each enforce namespace teardown.dev/mode=strict, and then set gate=none" .Values.gate) }}
{{- end }}
{{- if .Values.hostNetwork }}
  {{- if ne .Values.variant "standalone" }}
    {{- fail "hostNetwork needs variant=standalone: Knative refuses it by default" }}
  {{- end }}
  {{- if and (eq .Values.gate "webhook") (eq (int .Values.ports.webhook) 10250) }}
    {{- fail "hostNetwork needs another ports.webhook, such as 10260: on a node, the kubelet has 10250" }}
  {{- end }}
{{- end }}
{{- if eq (int .Values.ports.http) (int .Values.ports.webhook) }}
  {{- fail "ports.http and ports.webhook must differ" }}
{{- end }}
{{- if .Values.scaleToZero }}
  {{- if ne .Values.variant "knative" }}
    {{- fail "scaleToZero needs variant=knative: nothing would wake a Deployment, and func.yaml sets the scale of what func deploys" }}
  {{- end }}
  {{- if not (and .Values.eventing.enabled .Values.eventing.ping.enabled) }}
    {{- fail "scaleToZero needs the PingSource (eventing.enabled and eventing.ping.enabled): after a lost event, nothing else would wake the function to free the held pods" }}
  {{- end }}
{{- end }}
{{- if and (not .Values.eventing.apiServerSources) (or .Values.scaleToZero (eq .Values.variant "func")) }}
  {{- fail "eventing.apiServerSources=false has the function watch for itself, which it cannot do with scaleToZero or variant=func" }}
{{- end }}
{{- if and .Values.certManager.enabled (eq .Values.gate "none") }}
  {{- fail "certManager.enabled needs gate=webhook: only the webhook has a certificate" }}
{{- end }}
{{- if eq (include "teardown.kinds" (list . "workload")) "[]" }}
  {{- fail "kinds needs at least one entry with the role workload; to add kinds and keep the default ones, use extraKinds" }}
{{- end }}
