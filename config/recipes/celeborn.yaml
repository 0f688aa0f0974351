# A decommissioned worker exits once its shuffles are done with, or after 6 hours.
# No reply says so: the hook starts the decommission and the grace covers it.
rules: |
  - name: celeborn
    selector: app.kubernetes.io/name=celeborn
    groupBy: app.kubernetes.io/instance
    timeout: 7h
    keep:
      services: app.kubernetes.io/name=celeborn
    stages:
      - name: workers
        selector: app.kubernetes.io/role=worker
        grace: 6h10m
        drain:
          port: metrics
          path: /api/v1/workers/exit
          body: {type: DECOMMISSION}
          until: {path: /api/v1/workers, jsonPath: "{.workerState}", equals: InDecommission}
      - name: masters
