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
kind: Service
metadata: {name: patroni, labels: {app: patroni}}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: patroni}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: patroni}
spec:
  replicas: 3
  serviceName: patroni
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: patroni}}
  template:
    metadata: {labels: {app: patroni, cluster-name: patroni}}
    spec:
      securityContext: {runAsUser: 65534} # Postgres refuses to run as root
      containers:
        - name: patroni
          command: [sh, -c, 'PATH=$PATH:$(pg_config --bindir) exec patroni']
          env:
            - name: PATRONI_CONFIGURATION
              value: |
                scope: patroni
                name: $(POD_NAME)
                kubernetes: {namespace: $(POD_NAMESPACE), labels: {app: patroni}}
                restapi: {listen: "0.0.0.0:8008", connect_address: "$(POD_IP):8008"}
                bootstrap:
                  dcs: {ttl: 30, loop_wait: 10}
                  initdb: [no-sync]
                  pg_hba: [host all all all trust, host replication all all trust]
                postgresql:
                  listen: 0.0.0.0:5432
                  connect_address: $(POD_IP):5432
                  data_dir: /data/postgres
                  pgpass: /tmp/pgpass
                  basebackup: {checkpoint: fast}
                  parameters: {unix_socket_directories: /tmp, shared_buffers: 16MB}
                  authentication: {superuser: {username: postgres}, replication: {username: replicator}}
          ports: [{name: patroni, containerPort: 8008}]
          readinessProbe: {httpGet: {port: patroni, path: /readiness}, periodSeconds: 2, timeoutSeconds: 5}
          volumeMounts: [{name: data, mountPath: /data, subPathExpr: $(POD_NAME)}]
