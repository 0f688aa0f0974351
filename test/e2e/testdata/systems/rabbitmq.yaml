apiVersion: v1
kind: ConfigMap
metadata: {name: db-rabbitmq}
data:
  enabled_plugins: "[rabbitmq_management]."
  rabbitmq.conf: |
    loopback_users = none
    log.console = true
    log.file = false
    cluster_formation.peer_discovery_backend = classic_config
---
apiVersion: v1
kind: Service
metadata:
  name: db-rabbitmq-headless
  labels: &labels {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/instance: db}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: *labels}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db-rabbitmq}
spec:
  replicas: 3
  serviceName: db-rabbitmq-headless
  podManagementPolicy: Parallel
  selector:
    matchLabels: &pod {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/instance: db}
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    metadata: {labels: *pod}
    spec:
      terminationGracePeriodSeconds: 120
      volumes: [{name: config, configMap: {name: db-rabbitmq}}]
      containers:
        - name: rabbitmq
          image: rabbitmq
          command:
            - sh
            - -c
            - |
              (umask 077; echo test >$HOME/.erlang.cookie)
              cp /config/rabbitmq.conf $RABBITMQ_CONFIG_FILE
              for n in 0 1 2; do
                echo "cluster_formation.classic_config.nodes.$n = rabbit@db-rabbitmq-$n.${RABBITMQ_NODENAME#*.}"
              done >>$RABBITMQ_CONFIG_FILE
              exec rabbitmq-server
          env:
            - {name: PATH, value: "$(PROGRAMS)/lib/rabbitmq/sbin:$(PROGRAMS)/bin:/usr/bin"}
            - {name: HOME, value: /var/lib/rabbitmq}
            - {name: LANG, value: C.UTF-8}
            - {name: RABBITMQ_CONFIG_FILE, value: /tmp/rabbitmq.conf}
            - {name: RABBITMQ_ENABLED_PLUGINS_FILE, value: /config/enabled_plugins}
            - {name: RABBITMQ_MNESIA_BASE, value: /var/lib/rabbitmq/mnesia}
            - {name: RABBITMQ_LOG_BASE, value: /tmp}
            - {name: RABBITMQ_USE_LONGNAME, value: "true"}
            - {name: RABBITMQ_NODENAME, value: rabbit@$(POD_NAME).db-rabbitmq-headless.$(POD_NAMESPACE).svc.cluster.local}
            - {name: ERL_FLAGS, value: +S 1 +sbwt none +sbwtdcpu none +sbwtdio none}
          ports: [{name: amqp, containerPort: 5672}, {name: stats, containerPort: 15672}]
          readinessProbe: {tcpSocket: {port: amqp}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /var/lib/rabbitmq}, {name: config, mountPath: /config}]
