apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: s3cret}
---
apiVersion: v1
kind: Service
metadata:
  name: db-mongodb-headless
  labels: &labels {app.kubernetes.io/name: mongodb, app.kubernetes.io/instance: db}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: *labels}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db-mongodb}
spec:
  replicas: 3
  serviceName: db-mongodb-headless
  podManagementPolicy: Parallel
  selector:
    matchLabels: &pod {app.kubernetes.io/name: mongodb, app.kubernetes.io/instance: db}
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    metadata: {labels: *pod}
    spec:
      volumes: [{name: secret, secret: {secretName: db}}]
      containers:
        - name: mongodb
          image: mongo
          command:
            - sh
            - -c
            - |
              (umask 077; echo sharedkey >/tmp/key)
              [ $POD_NAME != db-mongodb-0 ] || [ -e /data/formed ] || until mongosh --quiet admin --eval "$FORM" && touch /data/formed; do sleep 1; done &
              exec mongod --replSet rs0 --keyFile /tmp/key --bind_ip_all --dbpath /data --quiet --oplogSize 50 --wiredTigerCacheSizeGB 0.25
          env:
            - {name: HOME, value: /tmp}
            - {name: MONGODB_ROOT_USER, value: root}
            - {name: MONGODB_ROOT_PASSWORD_FILE, value: /secret/password}
            - name: FORM
              value: |
                const host = n => `db-mongodb-${n}.db-mongodb-headless.$(POD_NAMESPACE).svc.cluster.local`;
                if (!db.hello().setName) rs.initiate({_id: "rs0", members: [0, 1, 2].map(n => ({_id: n, host: host(n)}))});
                while (!db.hello().isWritablePrimary) sleep(500);
                db.createUser({user: "root", pwd: fs.readFileSync("/secret/password", "utf8"), roles: ["root"]});
          ports: [{name: mongodb, containerPort: 27017}]
          readinessProbe: {tcpSocket: {port: mongodb}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}, {name: secret, mountPath: /secret}]
