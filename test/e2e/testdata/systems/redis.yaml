apiVersion: v1
kind: Service
metadata: {name: redis, labels: {app: redis}}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: redis}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  replicas: 3
  serviceName: redis
  podManagementPolicy: OrderedReady
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      containers:
        - name: redis
          command:
            - sh
            - -c
            - |
              master=$(timeout 5 redis-cli -h sentinel -p 26379 sentinel get-master-addr-by-name mymaster | head -n 1)
              master=${master:-redis-0.redis}
              [ $master = $POD_NAME.redis ] || set -- --replicaof $master 6379
              exec redis-server --protected-mode no --dir /data --appendonly yes \
                --repl-diskless-sync-delay 0 --replica-announce-ip $POD_NAME.redis "$@"
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data, subPathExpr: $(POD_NAME)}]
---
apiVersion: v1
kind: Service
metadata: {name: sentinel, labels: {app: sentinel}}
spec: {clusterIP: None, selector: {app: sentinel}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: sentinel}
spec:
  replicas: 3
  serviceName: sentinel
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: sentinel}}
  template:
    metadata: {labels: {app: sentinel}}
    spec:
      containers:
        - name: sentinel
          command:
            - sh
            - -c
            - |
              until redis-cli -h redis-0.redis ping; do sleep 0.5; done
              cat >/tmp/sentinel.conf <<END
              sentinel resolve-hostnames yes
              sentinel announce-hostnames yes
              sentinel monitor mymaster redis-0.redis 6379 2
              sentinel down-after-milliseconds mymaster 5000
              END
              exec redis-sentinel /tmp/sentinel.conf
          readinessProbe: {tcpSocket: {port: 26379}, periodSeconds: 1}
