apiVersion: v1
kind: ConfigMap
metadata:
  name: nats-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: db-nats
      selector: app.kubernetes.io/name=nats
      groupBy: app.kubernetes.io/instance
      keep:
        services: app.kubernetes.io/name=nats
      timeout: 10m
      stages:
        - name: servers
          order: reverse-ordinal
          batch: 1
          drain:
            # Ready says only that a server runs. Wait until each of the others has caught up on its streams.
            - when: scale-in, rollout
              peer: all
              port: monitor
              until: {path: /healthz}
              showOutput: true
            - when: eviction
              peer: all
              port: monitor
              until: {path: /healthz}
              deadline: 90s # a node's drainer gives up after two minutes
              showOutput: true
