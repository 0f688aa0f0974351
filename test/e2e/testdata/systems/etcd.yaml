apiVersion: v1
kind: Service
metadata: {name: etcd, labels: {app: etcd}}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: etcd}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd}
spec:
  replicas: 5
  serviceName: etcd
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}}
    spec:
      containers:
        - name: etcd
          command:
            - etcd
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=http://0.0.0.0:2379
            - --advertise-client-urls=http://$(POD_NAME).etcd:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --initial-advertise-peer-urls=http://$(POD_NAME).etcd:2380
            - --initial-cluster=etcd-0=http://etcd-0.etcd:2380,etcd-1=http://etcd-1.etcd:2380,etcd-2=http://etcd-2.etcd:2380,etcd-3=http://etcd-3.etcd:2380,etcd-4=http://etcd-4.etcd:2380
            # A busy machine must start no election.
            - --heartbeat-interval=250
            - --election-timeout=5000
          ports: [{name: client, containerPort: 2379}]
          readinessProbe: {httpGet: {port: client, path: /readyz}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30}
          volumeMounts: [{name: data, mountPath: /var/lib/etcd, subPathExpr: $(POD_NAME)}]
