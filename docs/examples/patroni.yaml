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

            # The member that starts first will lead, so the first pod takes over, stops last, and has every write.
            - when: delete, scale-to-zero
              once: true
              port: 8008
              method: GET
              path: /cluster
              capture: {FIRST: '.members[0].name', LEADER: '.members[?(@.role=="leader")].name'}
              deadline: 30s
            - when: delete, scale-to-zero
              once: true
              port: 8008
              credentials: db-patroni
              unless: &first-leads {path: /cluster, jsonPath: '.members[0].role', equals: leader}
              path: /switchover
              body: {leader: $(LEADER), candidate: $(FIRST)}
              until: *first-leads
              timeout: 1m
              deadline: 90s
              showOutput: true
