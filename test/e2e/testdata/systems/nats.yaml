apiVersion: v1
kind: ConfigMap
metadata: {name: db-nats}
data:
  nats.conf: |
    server_name: $POD_NAME
    http_port: 8222
    pid_file: /tmp/nats.pid
    jetstream: {store_dir: /data}
    lame_duck_grace_period: 10s
    lame_duck_duration: 30s
    cluster: {
      name: db
      port: 6222
      no_advertise: true
      routes: ["nats://db-nats-0.db-nats-headless:6222", "nats://db-nats-1.db-nats-headless:6222", "nats://db-nats-2.db-nats-headless:6222"]
    }
---
apiVersion: v1
kind: Service
metadata:
  name: db-nats-headless
  labels: &labels {app.kubernetes.io/name: nats, app.kubernetes.io/instance: db}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: *labels}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db-nats}
spec:
  replicas: 3
  serviceName: db-nats-headless
  podManagementPolicy: Parallel
  selector:
    matchLabels: &pod {app.kubernetes.io/name: nats, app.kubernetes.io/instance: db}
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    metadata: {labels: *pod}
    spec:
      terminationGracePeriodSeconds: 60
      volumes: [{name: config, configMap: {name: db-nats}}]
      containers:
        - name: nats
          image: nats
          command: [nats-server, --config, /config/nats.conf]
          ports: [{name: nats, containerPort: 4222}, {name: cluster, containerPort: 6222}, {name: monitor, containerPort: 8222}]
          readinessProbe: {httpGet: {port: monitor, path: "/healthz?js-server-only=true"}, periodSeconds: 1, timeoutSeconds: 5}
          startupProbe: {httpGet: {port: monitor, path: /healthz}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 300}
          lifecycle:
            preStop:
              exec: {command: [nats-server, -sl=ldm=/tmp/nats.pid]}
          volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
