# For `func deploy`. All else comes from the chart with variant=func: see docs/install.md.
specVersion: 0.36.0
name: teardown
namespace: teardown-system
runtime: go
created: 2026-12-25T00:00:00Z
# The cloudevent scaffold neither bounds a request nor survives a cancelled one.
invoke: http
deploy:
  serviceAccountName: teardown
  labels:
    # The gate finds the function's pods by this label.
    - key: app.kubernetes.io/name
      value: teardown
    - key: networking.knative.dev/visibility
      value: cluster-local
  options:
    # As the chart's value `replicas`, which decides on the disruption budget.
    scale:
      min: 2
      max: 2
  healthEndpoints:
    liveness: /health/liveness
    readiness: /health/readiness
