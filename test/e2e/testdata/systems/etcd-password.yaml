apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: s3cret}
---
apiVersion: v1
kind: Service
metadata:
  name: db-etcd-headless
  labels: &labels {app.kubernetes.io/name: etcd, app.kubernetes.io/instance: db}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: *labels}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db-etcd}
spec:
  replicas: 3
  serviceName: db-etcd-headless
  podManagementPolicy: Parallel
  selector:
    matchLabels: &pod {app.kubernetes.io/name: etcd, app.kubernetes.io/instance: db}
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    metadata: {labels: *pod}
    spec:
      volumes: [{name: secret, secret: {secretName: db}}]
      containers:
        - name: etcd
          image: etcd
          command:
            - server # the name that Go gives etcd
            - --name=$(POD_NAME)
            - --data-dir=/var/run/etcd/data
            - --listen-client-urls=http://0.0.0.0:2379
            - --advertise-client-urls=http://$(POD_NAME).db-etcd-headless:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --initial-advertise-peer-urls=http://$(POD_NAME).db-etcd-headless:2380
            - --initial-cluster=db-etcd-0=http://db-etcd-0.db-etcd-headless:2380,db-etcd-1=http://db-etcd-1.db-etcd-headless:2380,db-etcd-2=http://db-etcd-2.db-etcd-headless:2380
            # A busy machine must start no election.
            - --heartbeat-interval=250
            - --election-timeout=2500
            - --bcrypt-cost=4
          env: [{name: ETCD_ROOT_PASSWORD_FILE, value: /secret/password}]
          ports: [{name: client, containerPort: 2379}, {name: peer, containerPort: 2380}]
          readinessProbe: {httpGet: {port: client, path: /readyz}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30}
          volumeMounts: [{name: data, mountPath: /var/run/etcd}, {name: secret, mountPath: /secret}]
