apiVersion: v1
kind: Service
metadata: {name: opensearch, labels: {app: opensearch}}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: opensearch}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: opensearch}
spec:
  replicas: 3
  serviceName: opensearch
  podManagementPolicy: OrderedReady
  selector: {matchLabels: {app: opensearch}}
  template:
    metadata: {labels: {app: opensearch}}
    spec:
      securityContext: {runAsUser: 65534} # OpenSearch refuses to run as root
      containers:
        - name: opensearch
          command:
            - sh
            - -ec
            - |
              home=/opt/conda/libexec/opensearch
              cp -r $home/config $OPENSEARCH_PATH_CONF
              printf '%s\n' -Xms256m -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
                -Djava.io.tmpdir=/tmp -Djava.security.manager=allow >$OPENSEARCH_PATH_CONF/jvm.options
              # Off loopback, a node wants 65,535 open files, which not every test machine allows.
              # So node N is at 127.0.0.1:930N in every pod, and socat carries that to its own.
              own=930${POD_NAME##*-}
              socat TCP-LISTEN:9400,fork,reuseaddr,nodelay TCP:127.0.0.1:$own,nodelay 2>/dev/null &
              for n in 0 1 2; do
                [ 930$n = $own ] || socat TCP-LISTEN:930$n,fork,reuseaddr,nodelay TCP:opensearch-$n.opensearch:9400,nodelay 2>/dev/null &
              done
              cat >$OPENSEARCH_PATH_CONF/opensearch.yml <<END
              node.name: $POD_NAME
              http.host: $POD_IP
              transport: {host: 127.0.0.1, port: $own}
              path: {data: /data, logs: /tmp}
              discovery.seed_hosts: ["127.0.0.1:9300"]
              cluster.initial_cluster_manager_nodes: [opensearch-0]
              # These two would ask for settings of the machine, and for room on its disk.
              node.store.allow_mmap: false
              cluster.routing.allocation.disk.threshold_enabled: false
              END
              exec $home/bin/opensearch
          env:
            - {name: OPENSEARCH_JAVA_HOME, value: /opt/conda/lib/jvm}
            - {name: OPENSEARCH_PATH_CONF, value: /tmp/config}
          ports: [{name: http, containerPort: 9200}]
          readinessProbe: {tcpSocket: {port: http}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data, subPathExpr: $(POD_NAME)}]
