apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: s3cret}
---
apiVersion: v1
kind: Service
metadata:
  name: db-redis-headless
  labels: &labels {app.kubernetes.io/name: redis, app.kubernetes.io/instance: db}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: *labels}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db-redis}
spec:
  replicas: 3
  serviceName: db-redis-headless
  podManagementPolicy: OrderedReady
  selector:
    matchLabels: &pod {app.kubernetes.io/name: redis, app.kubernetes.io/instance: db}
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    metadata: {labels: *pod}
    spec:
      volumes: [{name: secret, secret: {secretName: db}}]
      containers:
        - name: redis
          image: redis
          command:
            - sh
            - -c
            - |
              export REDISCLI_AUTH=$(cat "$REDIS_PASSWORD_FILE")
              domain=db-redis-headless.$POD_NAMESPACE.svc.cluster.local
              # The master is the one that another pod's Sentinel names, or else the first pod.
              for n in 0 1 2; do
                [ db-redis-$n = $POD_NAME ] || [ -n "$master" ] ||
                  master=$(timeout 3 redis-cli -h db-redis-$n.$domain -p 26379 sentinel get-master-addr-by-name mymaster | head -n 1)
              done
              master=${master:-db-redis-0.$domain}
              echo $master >/tmp/master
              [ $master = $POD_NAME.$domain ] || set -- --replicaof $master 6379
              exec redis-server --requirepass $REDISCLI_AUTH --masterauth $REDISCLI_AUTH --dir /data --appendonly yes \
                --repl-diskless-sync-delay 0 --replica-announce-ip $POD_NAME.$domain "$@"
          env: &env [{name: REDIS_PASSWORD_FILE, value: /secret/password}]
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe: {tcpSocket: {port: redis}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data}, {name: secret, mountPath: /secret}]
        - name: sentinel
          image: redis
          command:
            - sh
            - -c
            - |
              password=$(cat "$REDIS_PASSWORD_FILE")
              until [ -s /tmp/master ] && getent hosts $(cat /tmp/master); do sleep 0.2; done
              cat >/tmp/sentinel.conf <<END
              requirepass $password
              sentinel myid $(echo $POD_NAME | sha1sum | cut -c-40)
              sentinel resolve-hostnames yes
              sentinel announce-hostnames yes
              sentinel announce-ip $POD_NAME.db-redis-headless.$POD_NAMESPACE.svc.cluster.local
              sentinel monitor mymaster $(cat /tmp/master) 6379 2
              sentinel auth-pass mymaster $password
              sentinel down-after-milliseconds mymaster 10000
              sentinel failover-timeout mymaster 20000
              END
              exec redis-server /tmp/sentinel.conf --sentinel
          env: *env
          ports: [{name: redis-sentinel, containerPort: 26379}]
          readinessProbe: {tcpSocket: {port: redis-sentinel}, periodSeconds: 1}
          volumeMounts: [{name: secret, mountPath: /secret}]
