apiVersion: v1
kind: ConfigMap
metadata:
  name: patroni-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: patroni
      selector: app=patroni
      timeout: 10m
      keep:
        services: app=patroni
      stages:
        - name: replicas

        - name: leader
          probe: {port: patroni, path: /leader}
          drain:
            when: eviction
            unless: {path: /replica}
            port: patroni
            path: /switchover
            body: {leader: $(POD_NAME)}
            timeout: 1m
            until: {path: /replica}
            deadline: 90s
