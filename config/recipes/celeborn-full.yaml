# The celeborn recipe, and scale-in and rollouts too. It has a name of its own so that
# workers which make these calls from a preStop command never get them twice.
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
          - when: delete, scale-in, scale-to-zero
            port: metrics
            path: /api/v1/workers/exit
            body: {type: DECOMMISSION}
            until: &exiting # a worker obeys only its first exit call
              path: /api/v1/workers
              jsonPath: "{.workerState}"
              matches: ^In(Decommission|GraceFul)$
          - when: rollout
            port: metrics
            path: /api/v1/workers/exit
            body: {type: GRACEFUL}
            until: *exiting
      - name: masters
