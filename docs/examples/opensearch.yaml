apiVersion: v1
kind: ConfigMap
metadata:
  name: opensearch-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: opensearch
      selector: app=opensearch
      timeout: 6h
      stages:
        - name: nodes
          batch: 1 # each setting below names one node
          drain:
            # Move the shards off, however long that takes.
            - when: scale-in
              port: http
              method: PUT
              path: /_cluster/settings
              body: {persistent: {cluster.routing.allocation.exclude._name: $(POD_NAME)}}
              until:
                path: /_cat/allocation/$(POD_NAME)?format=json
                jsonPath: '{[?(@.node!="UNASSIGNED")].shards}'
                equals: "0"
              onFailure: hold

            # Give up the node's vote. The list holds ten nodes, so clear it first.
            - when: scale-in
              port: http
              method: DELETE
              path: /_cluster/voting_config_exclusions?wait_for_removal=false
              onFailure: hold
            - when: scale-in
              port: http
              path: /_cluster/voting_config_exclusions?node_names=$(POD_NAME)
              timeout: 1m
              onFailure: hold
