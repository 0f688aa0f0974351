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
      stages:
        - name: members
          order: reverse-ordinal
          batch: 1
          drain:
            # A leader switches over. Patroni would take a replica that is Ready and does not stream yet, and lose writes.
            - when: scale-in, rollout, eviction
              port: 8008
              until: {path: /patroni, matches: '"role": "replica"|"state": "streaming"'}
              deadline: 1m
            - when: scale-in, rollout, eviction
              port: 8008
              credentials: db-patroni
              unless: {path: /leader, not: true}
              path: /switchover
              body: {leader: $(POD_NAME)}
              until: {path: /leader, not: true}
              timeout: 50s
              deadline: 50s
              showOutput: true

            # The member that starts first will lead, so the first pod takes over, stops last, and has every write.
            - when: delete, scale-to-zero
              port: 8008
              unless: {path: /cluster, jsonPath: '.members[0].role', equals: leader}
              method: GET
              path: /patroni
              until: {path: /patroni, matches: '"role": "replica"|-0", [^}]*"state": "streaming"'}
              deadline: 1m
            - when: delete, scale-to-zero
              port: 8008
              method: GET
              path: /cluster
              capture: {FIRST: '.members[0].name'}
              deadline: 30s
            - when: delete, scale-to-zero
              port: 8008
              credentials: db-patroni
              unless: {path: /patroni, matches: '-0", [^}]*"state": "streaming"', not: true}
              path: /switchover
              body: {leader: $(POD_NAME), candidate: $(FIRST)}
              until: {path: /leader, not: true}
              timeout: 1m
              deadline: 90s
              showOutput: true
