names: [rabbitmq]
ports: [amqp, amqps, amqp-tls, "5672"]
---
{{- $node := variable "RABBITMQ_NODENAME" "RABBITMQ_NODE_NAME"}}
{{- if not (has `^RABBITMQ_NODE_?NAME=rabbit@\$\(\w+\)\.`)}}{{decline "no variable names its nodes rabbit@POD.DOMAIN, so their names cannot be told."}}{{end}}
timeout: 30m
stages:
  - name: nodes
    order: reverse-ordinal
    batch: 1
    drain:
{{- if preStop `await_online_quorum_plus_one`}}
{{- say "Its preStop command waits for quorum before a restart, so the rule does not."}}
{{- else}}
      # Wait until every quorum queue can do without this node, and move its leaders and clients away.
{{- if rollsOut}}
      - when: rollout
        container: {{container}}
        until:
          exec: [rabbitmq-queues, check_if_node_is_quorum_critical]
        timeout: 1m
        deadline: 10m
        showOutput: true
{{- end}}
      - when: eviction
        container: {{container}}
        until:
          exec: [rabbitmq-queues, check_if_node_is_quorum_critical]
        timeout: 1m
        deadline: 1m # a node's drainer gives up after two minutes
        showOutput: true
      - when: {{restarts}}
        container: {{container}}
        exec: [rabbitmq-upgrade, drain]
        timeout: 50s
        deadline: 50s
        showOutput: true
{{end}}
      # Give a peer a replica of every quorum queue, and wait until those vote. grow and shrink
      # exit with 0 when a queue fails, so it is their output that counts.
      - when: scale-in
        container: {{container}}
        exec: [sh, -c, 'echo "${ {{- $node}}#*.}"']
        capture: DOMAIN
        onFailure: hold
      - when: scale-in
        container: {{container}}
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
        container: {{container}}
        exec: [sh, -ec, *silent, sh, rabbitmq-queues, shrink, rabbit@$(POD_NAME).$(DOMAIN)]
        timeout: 5m
        onFailure: hold
        showOutput: true

      # Only a stopped node can be forgotten. It also leaves a preStop command no quorum to wait for.
{{- if preStop `stop_app`}}
{{- say "Its preStop command stops the broker, so the rule does that only for a scale-in."}}
      - when: scale-in
{{- else if preStop `await_online_quorum_plus_one`}}
      - when: delete, scale-in, scale-to-zero
{{- else}}
      - when: delete, scale-in
{{- end}}
        container: {{container}}
        exec: [rabbitmqctl, stop_app]
        timeout: 2m
        showOutput: true
      - when: scale-in
        container: {{container}}
        exec: [rabbitmqctl, --node=rabbit@$(PEER_NAME).$(DOMAIN), forget_cluster_node, rabbit@$(POD_NAME).$(DOMAIN)]
        timeout: 2m
        deadline: 5m
        showOutput: true
