apiVersion: v1
kind: ConfigMap
metadata:
  name: opensearch-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: db-opensearch
      selector: app.kubernetes.io/name=opensearch
      keep:
        services: app.kubernetes.io/name=opensearch
      timeout: 6h
      stages:
        - name: nodes
          order: reverse-ordinal
          batch: 1 # each setting below names one node
          drain:
            # Ready says only that a node listens. Wait until the last one's shards have recovered.
            - when: rollout
              port: http
              scheme: https
              serverName: localhost
              credentials: db-opensearch
              until: {path: /_cluster/health, jsonPath: .status, equals: green}
              deadline: 30m
              showOutput: true
            - when: eviction
              port: http
              scheme: https
              serverName: localhost
              credentials: db-opensearch
              until: {path: /_cluster/health, jsonPath: .status, equals: green}
              deadline: 90s # a node's drainer gives up after two minutes
              showOutput: true

            # Move the shards off, however long that takes.
            - when: scale-in
              port: http
              scheme: https
              serverName: localhost
              credentials: db-opensearch
              method: GET
              path: /
              capture: {NODE: .name}
              onFailure: hold
            - when: scale-in
              port: http
              scheme: https
              serverName: localhost
              credentials: db-opensearch
              method: PUT
              path: /_cluster/settings
              body: {persistent: {cluster.routing.allocation.exclude._name: $(NODE)}}
              until:
                path: /_cat/allocation/_local?format=json
                jsonPath: '{[?(@.node!="UNASSIGNED")].shards}'
                equals: "0"
              onFailure: hold

            # Give up the node's vote. The list holds ten nodes, so clear it first.
            - when: scale-in
              port: http
              scheme: https
              serverName: localhost
              credentials: db-opensearch
              method: DELETE
              path: /_cluster/voting_config_exclusions?wait_for_removal=false
              onFailure: hold
            - when: scale-in
              port: http
              scheme: https
              serverName: localhost
              credentials: db-opensearch
              path: /_cluster/voting_config_exclusions?node_names=$(NODE)
              timeout: 1m
              onFailure: hold
