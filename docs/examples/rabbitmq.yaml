apiVersion: v1
kind: ConfigMap
metadata:
  name: rabbitmq-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: rabbitmq
      selector: app=rabbitmq
      timeout: 30m
      keep:
        services: app=rabbitmq
      stages:
        - name: nodes
          order: reverse-ordinal
          drain:
            # A scale-in: give a peer every quorum queue, then leave them all.
            - when: scale-in
              exec: [rabbitmq-queues, grow, rabbit@$(PEER_NAME).rabbitmq.$(POD_NAMESPACE), all]
              timeout: 5m
              onFailure: hold
            - when: scale-in
              exec: [rabbitmq-queues, shrink, rabbit@$(POD_NAME).rabbitmq.$(POD_NAMESPACE)]
              timeout: 5m
              onFailure: hold

            # With the broker stopped, a preStop command cannot wait for quorum.
            - when: scale-in, delete
              exec: [rabbitmqctl, stop_app]
              timeout: 2m

            - when: scale-in
              exec:
                - rabbitmqctl
                - --node=rabbit@$(PEER_NAME).rabbitmq.$(POD_NAMESPACE)
                - forget_cluster_node
                - rabbit@$(POD_NAME).rabbitmq.$(POD_NAMESPACE)
              timeout: 2m
              deadline: 5m
