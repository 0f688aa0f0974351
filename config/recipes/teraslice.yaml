# A worker reports its last slice to the execution controller, through that Service.
rules: |
  - name: teraslice
    selector: app.kubernetes.io/name=teraslice, app.kubernetes.io/component in (worker, execution_controller)
    groupBy: teraslice.terascope.io/exId
    keep:
      services: app.kubernetes.io/name=teraslice, app.kubernetes.io/component=execution_controller
    stages:
      - name: workers
        selector: app.kubernetes.io/component=worker
      - name: execution-controller
