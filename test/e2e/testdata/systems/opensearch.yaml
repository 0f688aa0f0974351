apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: s3cret}
---
apiVersion: v1
kind: Service
metadata:
  name: db-opensearch-headless
  labels: &labels {app.kubernetes.io/name: opensearch, app.kubernetes.io/instance: db}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: *labels}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db-opensearch}
spec:
  replicas: 3
  serviceName: db-opensearch-headless
  podManagementPolicy: Parallel
  selector:
    matchLabels: &pod {app.kubernetes.io/name: opensearch, app.kubernetes.io/instance: db}
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    metadata: {labels: *pod}
    spec:
      securityContext: {runAsUser: 65534} # OpenSearch refuses to run as root
      containers:
        - name: opensearch
          image: opensearch
          workingDir: /tmp
          command:
            - sh
            - -ec
            - |
              home=$PROGRAMS/libexec/opensearch
              cp -r $home/config config
              printf '%s\n' -Xms256m -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.io.tmpdir=/tmp -Xshare:auto \
                -javaagent:$home/agent/opensearch-agent.jar --add-opens=java.base/java.nio=ALL-UNNAMED >config/jvm.options
              # This build has no security plugin, so socat serves TLS, as the demo certificate would. It checks no password.
              (
                flock 9
                [ -e /shared/cert ] || openssl req -config /dev/null -x509 -newkey rsa:2048 -nodes -subj /CN=localhost \
                  -addext subjectAltName=DNS:localhost -keyout /shared/key -out /shared/cert
              ) 9>/shared/lock
              cp /shared/cert config/root-ca.pem
              socat OPENSSL-LISTEN:9200,fork,reuseaddr,verify=0,cert=/shared/cert,key=/shared/key TCP:$POD_IP:9201 2>/dev/null &
              # Off loopback, a node wants 65,535 open files, which not every test machine allows.
              # So node N is at 127.0.0.1:930N in every pod, and socat carries that to its own.
              own=930${POD_NAME##*-}
              socat TCP-LISTEN:9400,fork,reuseaddr,nodelay TCP:127.0.0.1:$own,nodelay 2>/dev/null &
              for n in 0 1 2; do
                [ 930$n = $own ] || socat TCP-LISTEN:930$n,fork,reuseaddr,nodelay TCP:db-opensearch-$n.db-opensearch-headless:9400,nodelay 2>/dev/null &
              done
              cat >config/opensearch.yml <<END
              node.name: $POD_NAME
              http: {host: $POD_IP, port: 9201}
              transport: {host: 127.0.0.1, port: $own}
              path: {data: /data, logs: /tmp}
              discovery.seed_hosts: ["127.0.0.1:9300", "127.0.0.1:9301", "127.0.0.1:9302"]
              cluster.initial_cluster_manager_nodes: [db-opensearch-0]
              # These two would ask for settings of the machine, and for room on its disk.
              node.store.allow_mmap: false
              cluster.routing.allocation.disk.threshold_enabled: false
              END
              exec $home/bin/opensearch
          env:
            - {name: OPENSEARCH_INITIAL_ADMIN_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
            - {name: OPENSEARCH_JAVA_HOME, value: $(PROGRAMS)/lib/jvm}
            - {name: OPENSEARCH_PATH_CONF, value: /tmp/config}
          ports: [{name: http, containerPort: 9200}]
          readinessProbe: {tcpSocket: {port: 9201}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}, {name: data, mountPath: /shared}]
