apiVersion: v1
kind: ConfigMap
metadata:
  name: patroni-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: db-patroni
      selector: app.kubernetes.io/name=patroni
      groupBy: app.kubernetes.io/instance
      keep:
        services: app.kubernetes.io/name=patroni
      timeout: 10m
      drain:
        # A leader switches over. Patroni refuses if no replica can take its place.
        - when: scale-in, rollout, eviction
          port: 8008
          credentials: db-patroni
          unless: {path: /leader, not: true}
          path: /switchover
          body: {leader: $(POD_NAME)}
          until: {path: /leader, not: true}
          timeout: 1m
          deadline: 90s
          showOutput: true
      stages:
        # On a deletion the leader stops last, so that no replica is promoted on the way out.
        - name: replicas
          batch: 1
        - name: leader
          batch: 1
          probe: {port: 8008, path: /leader}
