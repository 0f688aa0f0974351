apiVersion: v1
kind: ConfigMap
metadata: {name: rabbitmq}
data:
  enabled_plugins: "[rabbitmq_management]."
  rabbitmq.conf: |
    loopback_users = none
    log.console = true
    log.file = false
---
apiVersion: v1
kind: Service
metadata: {name: rabbitmq, labels: {app: rabbitmq}}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: rabbitmq}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rabbitmq}
spec:
  replicas: 3
  serviceName: rabbitmq
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: rabbitmq}}
  template:
    metadata: {labels: {app: rabbitmq}}
    spec:
      # Far more than a node needs, so that a preStop command which hangs is plain to see.
      terminationGracePeriodSeconds: 3600
      volumes: [{name: config, configMap: {name: rabbitmq}}]
      containers:
        - name: rabbitmq
          command:
            - sh
            - -c
            - |
              (umask 077; echo test >$HOME/.erlang.cookie)
              cat /etc/rabbitmq/rabbitmq.conf - >$RABBITMQ_CONFIG_FILE <<END
              cluster_formation.peer_discovery_backend = classic_config
              cluster_formation.classic_config.nodes.1 = rabbit@rabbitmq-0.rabbitmq.$POD_NAMESPACE
              END
              [ $POD_NAME = rabbitmq-0 ] || until bash -c ': </dev/tcp/rabbitmq-0.rabbitmq/5672' 2>/dev/null; do sleep 1; done
              exec rabbitmq-server
          env:
            - {name: PATH, value: "/usr/lib/rabbitmq/bin:/usr/bin"}
            - {name: HOME, value: /var/lib/rabbitmq}
            - {name: LANG, value: C.UTF-8}
            - {name: RABBITMQ_CONFIG_FILE, value: /tmp/rabbitmq.conf}
            - {name: RABBITMQ_LOG_BASE, value: /tmp}
            - {name: RABBITMQ_USE_LONGNAME, value: "true"}
            - {name: RABBITMQ_NODENAME, value: rabbit@$(POD_NAME).rabbitmq.$(POD_NAMESPACE)}
            - {name: ERL_FLAGS, value: +S 1 +sbwt none +sbwtdcpu none +sbwtdio none}
          readinessProbe: {tcpSocket: {port: 5672}, periodSeconds: 2}
          lifecycle:
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - (rabbitmq-upgrade await_online_quorum_plus_one -t 3600 && rabbitmq-upgrade drain -t 3600) >/proc/1/fd/1 2>&1
          volumeMounts:
            - {name: data, mountPath: /var/lib/rabbitmq, subPathExpr: $(POD_NAME)}
            - {name: config, mountPath: /etc/rabbitmq}
