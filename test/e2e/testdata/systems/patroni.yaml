apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: patroni}
rules:
  - {apiGroups: [""], resources: [configmaps, pods], verbs: [get, list, watch, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: patroni}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: patroni}
subjects: [{kind: ServiceAccount, name: default}]
---
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: s3cret}
---
apiVersion: v1
kind: Service
metadata:
  name: db-patroni-headless
  labels: &labels {app.kubernetes.io/name: patroni, app.kubernetes.io/instance: db}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: *labels}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db-patroni}
spec:
  replicas: 3
  serviceName: db-patroni-headless
  podManagementPolicy: OrderedReady
  selector:
    matchLabels: &pod {app.kubernetes.io/name: patroni, app.kubernetes.io/instance: db}
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    metadata: {labels: *pod}
    spec:
      securityContext: {runAsUser: 65534} # Postgres refuses to run as root
      containers:
        - name: postgres
          image: patroni
          command: [sh, -c, 'PATH=$PATH:$(pg_config --bindir); echo "$CONFIG" >/tmp/patroni.yaml; exec patroni /tmp/patroni.yaml']
          env:
            - {name: PGHOST, value: /tmp}
            - {name: PATRONI_RESTAPI_USERNAME, value: patroni}
            - {name: PATRONI_RESTAPI_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
            - name: CONFIG
              value: |
                scope: db
                name: $(POD_NAME)
                kubernetes: {namespace: $(POD_NAMESPACE), scope_label: app.kubernetes.io/instance, labels: {app.kubernetes.io/name: patroni}}
                restapi: {listen: "0.0.0.0:8008", connect_address: "$(POD_IP):8008"}
                bootstrap:
                  dcs: {ttl: 30, loop_wait: 5, postgresql: {use_pg_rewind: true}}
                  initdb: [no-sync, data-checksums]
                  pg_hba: [host all all all trust, host replication all all trust]
                postgresql:
                  listen: 0.0.0.0:5432
                  connect_address: $(POD_IP):5432
                  data_dir: /data/postgres
                  pgpass: /tmp/pgpass
                  basebackup: {checkpoint: fast}
                  parameters: {unix_socket_directories: /tmp, shared_buffers: 16MB}
                  authentication: {superuser: {username: postgres}, replication: {username: replicator}}
          ports: [{containerPort: 8008}, {containerPort: 5432}]
          readinessProbe: {httpGet: {port: 8008, path: /readiness}, periodSeconds: 2, timeoutSeconds: 5}
          volumeMounts: [{name: data, mountPath: /data}]
