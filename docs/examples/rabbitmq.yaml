apiVersion: v1
kind: ConfigMap
metadata:
  name: rabbitmq-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: db-rabbitmq
      selector: app.kubernetes.io/name=rabbitmq
      groupBy: app.kubernetes.io/instance
      keep:
        services: app.kubernetes.io/name=rabbitmq
      timeout: 30m
      stages:
        - name: nodes
          order: reverse-ordinal
          batch: 1
          drain:
            # Wait until every quorum queue can do without this node, and move its leaders and clients away.
            - when: rollout
              container: rabbitmq
              until:
                exec: [rabbitmq-queues, check_if_node_is_quorum_critical]
              timeout: 1m
              deadline: 10m
              showOutput: true
            - when: eviction
              container: rabbitmq
              until:
                exec: [rabbitmq-queues, check_if_node_is_quorum_critical]
              timeout: 1m
              deadline: 1m # a node's drainer gives up after two minutes
              showOutput: true
            - when: rollout, eviction
              container: rabbitmq
              exec: [rabbitmq-upgrade, drain]
              timeout: 50s
              deadline: 50s
              showOutput: true

            # Give a peer a replica of every quorum queue, and wait until those vote. grow and shrink
            # exit with 0 when a queue fails, so it is their output that counts.
            - when: scale-in
              container: rabbitmq
              exec: [sh, -c, 'echo "${RABBITMQ_NODENAME#*.}"']
              capture: DOMAIN
              onFailure: hold
            - when: scale-in
              container: rabbitmq
              exec:
                - sh
                - -ec
                - &silent failed=$("$@" --errors-only --silent); echo "$failed"; [ -z "$failed" ]
                - sh
                - rabbitmq-queues
                - grow
                - rabbit@$(PEER_NAME).$(DOMAIN)
                - all
              until:
                exec: [rabbitmq-queues, --node=rabbit@$(PEER_NAME).$(DOMAIN), check_if_new_quorum_queue_replicas_have_finished_initial_sync]
              timeout: 5m
              onFailure: hold
              showOutput: true
            - when: scale-in
              container: rabbitmq
              exec: [sh, -ec, *silent, sh, rabbitmq-queues, shrink, rabbit@$(POD_NAME).$(DOMAIN)]
              timeout: 5m
              onFailure: hold
              showOutput: true

            # Only a stopped node can be forgotten. It also leaves a preStop command no quorum to wait for.
            - when: delete, scale-in
              container: rabbitmq
              exec: [rabbitmqctl, stop_app]
              timeout: 2m
              showOutput: true
            - when: scale-in
              container: rabbitmq
              exec: [rabbitmqctl, --node=rabbit@$(PEER_NAME).$(DOMAIN), forget_cluster_node, rabbit@$(POD_NAME).$(DOMAIN)]
              timeout: 2m
              deadline: 5m
              showOutput: true
