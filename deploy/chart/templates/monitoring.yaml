{{- $labels := merge (include "teardown.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: teardown}
  podMetricsEndpoints:
    # Knative renames the port. Scraping the pod directly does not keep it awake.
    - port: {{ ternary "user-port" "http" (ne .Values.variant "standalone") }}
      # Or a tenant's namespace would be renamed exported_namespace.
      honorLabels: true
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: teardown-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  teardown.json: |
    {{- .Files.Get "dashboards/teardown.json" | trim | nindent 4 }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: teardown
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  groups:
    - name: teardown
      rules:
        {{- if not .Values.scaleToZero }}
        - alert: TeardownDown
          expr: absent(teardown_held_pods)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No teardown pod is reporting
            description: Deletions in strict namespaces are held, and those in enforce ones are not drained. Run `teardown doctor`.
        {{- end }}
        {{- if eq .Values.gate "webhook" }}
        - alert: TeardownGateOpened
          expr: sum(increase(teardown_gate_opened_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: The gate has left pods that it could not handle to Kubernetes
            description: They go undrained and in no order. Look for GateOpened Events.
        {{- if not .Values.scaleToZero }}
        {{- $failures := `apiserver_admission_webhook_fail_open_count{name="gate.teardown.dev"}` }}
        # Only the API server knows. Its series begins at 1, which increase does not see.
        - alert: TeardownGateFailedOpen
          expr: |-
            sum(
              increase({{ $failures }}[15m]) > 0
              or ({{ $failures }} unless {{ $failures }} offset 15m) and on (job, instance) up offset 15m == 1
            )
          labels: {severity: warning}
          annotations:
            summary: The API server could not ask the gate, and let a delete or an eviction through
            description: Pods in enforce namespaces may have gone undrained. Run `teardown doctor`.
        {{- end }}
        - alert: TeardownCertificateEnding
          expr: min(teardown_webhook_certificate_expiration_timestamp_seconds) - time() < 7 * 24 * 3600
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The webhook has no certificate, or one that ends within a week
            description: Without one, enforce namespaces are not drained. The function's log says why it was not renewed.
        {{- end }}
        - alert: TeardownPodHeldTooLong
          expr: max(teardown_oldest_held_pod_seconds) > {{ int64 .Values.monitoring.heldTooLongSeconds }}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A deleted workload's pod is still held
            description: "`teardown status -A` says what it waits for, and `teardown release` lets it go."
        - alert: TeardownPassesFailing
          expr: sum(rate(teardown_pass_errors_total[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: teardown keeps failing to read or change a namespace
            description: Its log names the namespace and the cause.
        - alert: TeardownStateNotStored
          expr: sum(rate(teardown_state_errors_total[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: teardown cannot store its records
            description: A restart would begin its open teardowns again. Its log has the cause, such as a quota on its namespace.
        - alert: TeardownUnfinished
          expr: sum(increase(teardown_teardowns_total{outcome=~"timed_out|incomplete"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A teardown ran out of time or left a pod behind
            description: Look for TimedOut and PodOverdue Events.
        - alert: TeardownHooksFailing
          expr: sum(increase(teardown_hook_failures_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A drain hook failed
            description: Look for HookFailed Events.
        - alert: TeardownLosingRaces
          expr: sum(increase(teardown_lost_races_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Kubernetes deleted a pod before teardown reached it
            description: The gate was open or does not hold this cluster's collector. Run `teardown doctor`.
        # A refusal is counted again every 20 minutes.
        - alert: TeardownPolicyRefused
          expr: sum(increase(teardown_policies_refused_total[25m])) > 0
          labels: {severity: info}
          annotations:
            summary: A namespace's policy was refused
            description: Its PolicyRefused Event names the key and the fix.
{{- end }}
