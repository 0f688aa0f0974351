# Every policy that the manual of dc219c5 shows.
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: configuration-0
  name: config-teardown
data:
  statefulset-batch: "2"
  statefulset-grace-period: 2m
  recipes: flink
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: foreground-1
  name: config-teardown
data:
  foreground: Deployment, StatefulSet
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: getting-started-2, name: config-teardown}
data:
  rules: |
    - name: db
      selector: app=db
      stages:
        - name: followers # no selector: the pods that no other stage selects
        - name: leader
          selector: statefulset.kubernetes.io/pod-name=db-0
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: hooks-3
  name: config-teardown
data:
  rules: |
    - name: db
      selector: app=db
      stages:
        - name: members
          order: reverse-ordinal
          drain:
            port: http
            path: /drain?member=$(POD_ORDINAL)
            until: {path: /status, jsonPath: "{.state}", equals: idle}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: reasons-4
  name: config-teardown
data:
  rules: |
    - name: db
      selector: app=db
      stages:
        - name: members
          batch: 1
          drain:
            - when: scale-in
              port: http
              path: /leave
            - when: delete, rollout, eviction
              port: http
              path: /flush
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: celeborn-5
  name: config-teardown
data:
  recipes: celeborn
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: celeborn-6
  name: config-teardown
data:
  rules: |
    - name: celeborn
      selector: app.kubernetes.io/name=celeborn
      groupBy: app.kubernetes.io/instance
      timeout: 7h
      keep:
        services: app.kubernetes.io/name=celeborn
      stages:
        - name: workers
          selector: app.kubernetes.io/role=worker
          grace: 6h10m
          drain:
            scheme: https
            serverName: celeborn-worker-svc # a name in the workers' certificate
            credentials: celeborn
            port: metrics
            path: /api/v1/workers/exit
            body: {type: DECOMMISSION}
            until: {path: /api/v1/workers, jsonPath: "{.workerState}", equals: InDecommission}
        - name: masters
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: celeborn-7
  name: config-teardown
data:
  recipes: celeborn-full
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: cluster-api-8
  name: config-teardown
data:
  recipes: cluster-api
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: flink-9
  name: config-teardown
data:
  recipes: flink
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: kafka-10
  name: kafka-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: kafka
      selector: app.kubernetes.io/name=kafka
      groupBy: app.kubernetes.io/instance
      keep:
        services: app.kubernetes.io/name=kafka
      stages:
        - name: brokers
          selector: app.kubernetes.io/component=broker
          order: reverse-ordinal
        - name: controllers
          order: reverse-ordinal
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: teraslice-11
  name: config-teardown
data:
  recipes: teraslice
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: teraslice-12
  name: reindex-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: reindex
      selector: teraslice.terascope.io/jobName=reindex
      groupBy: teraslice.terascope.io/exId
      keep:
        services: app.kubernetes.io/name=teraslice, app.kubernetes.io/component=execution_controller
      stages:
        - name: workers
          selector: app.kubernetes.io/component=worker
          grace: 2s
        - name: execution-controller
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: replay-13, name: config-teardown}
data: {timeout: 15m, on-timeout: kill}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: rules-14
  name: etl-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: etl
      selector: app.kubernetes.io/part-of=etl
      groupBy: job-id
      timeout: 5m
      settle: 1m
      keep:
        services: role=boss
      stages:
        - name: workers
          selector: role=worker
          order: reverse-ordinal
          batch: 2
          grace: 20s
        - name: coordinator
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: etcd-15
  name: etcd-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: etcd
      selector: app=etcd
      timeout: 10m
      keep:
        services: app=etcd
      stages:
        - name: members
          drain:
            - once: true
              exec: [etcdctl, snapshot, save, /var/lib/etcd/final.db]
              timeout: 5m

            - when: scale-in, rollout, eviction
              peer: true
              port: client
              path: /v3/maintenance/status
              capture: {PEER_ID: .header.member_id}
              deadline: 30s
            - when: scale-in, rollout, eviction
              unless: {path: /metrics, matches: ^etcd_server_is_leader 0$}
              port: client
              path: /v3/maintenance/transfer-leadership
              body: {targetID: $(PEER_ID)}
              deadline: 30s

            - when: scale-in
              port: client
              path: /v3/maintenance/status
              capture: {MEMBER_ID: .header.member_id}
              onFailure: hold
            - when: scale-in
              peer: true
              port: client
              path: /v3/cluster/member/remove
              body: {ID: $(MEMBER_ID)}
              accept: 404 # removed already
              onFailure: hold
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: opensearch-16
  name: opensearch-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: opensearch
      selector: app=opensearch
      timeout: 6h
      stages:
        - name: nodes
          batch: 1 # each setting below names one node
          drain:
            - when: scale-in
              port: http
              method: PUT
              path: /_cluster/settings
              body: {persistent: {cluster.routing.allocation.exclude._name: $(POD_NAME)}}
              until:
                path: /_cat/allocation/$(POD_NAME)?format=json
                jsonPath: '{[?(@.node!="UNASSIGNED")].shards}'
                equals: "0"
              onFailure: hold

            - when: scale-in
              port: http
              method: DELETE
              path: /_cluster/voting_config_exclusions?wait_for_removal=false
              onFailure: hold
            - when: scale-in
              port: http
              path: /_cluster/voting_config_exclusions?node_names=$(POD_NAME)
              timeout: 1m
              onFailure: hold
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: patroni-17
  name: patroni-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: patroni
      selector: app=patroni
      timeout: 10m
      keep:
        services: app=patroni
      stages:
        - name: replicas

        - name: leader
          probe: {port: patroni, path: /leader}
          drain:
            when: eviction
            unless: {path: /replica}
            port: patroni
            path: /switchover
            body: {leader: $(POD_NAME)}
            timeout: 1m
            until: {path: /replica}
            deadline: 2m
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: rabbitmq-18
  name: rabbitmq-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: rabbitmq
      selector: app=rabbitmq
      timeout: 30m
      keep:
        services: app=rabbitmq
      stages:
        - name: nodes
          order: reverse-ordinal
          drain:
            - when: scale-in
              exec: [rabbitmq-queues, grow, rabbit@$(PEER_NAME).rabbitmq.$(POD_NAMESPACE), all]
              timeout: 5m
              onFailure: hold
            - when: scale-in
              exec: [rabbitmq-queues, shrink, rabbit@$(POD_NAME).rabbitmq.$(POD_NAMESPACE)]
              timeout: 5m
              onFailure: hold

            - when: scale-in, delete
              exec: [rabbitmqctl, stop_app]
              timeout: 2m

            - when: scale-in
              exec:
                - rabbitmqctl
                - --node=rabbit@$(PEER_NAME).rabbitmq.$(POD_NAMESPACE)
                - forget_cluster_node
                - rabbit@$(POD_NAME).rabbitmq.$(POD_NAMESPACE)
              timeout: 2m
              deadline: 5m
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: redis-19
  name: redis-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: redis
      selector: app in (redis, sentinel)
      timeout: 5m
      keep:
        services: app in (redis, sentinel)
      stages:
        - name: sentinels
          selector: app=sentinel

        - name: master
          selector: app=redis
          probe: {exec: [redis-cli, role], matches: \Amaster$}
          drain:
            - when: eviction
              exec: [redis-cli, -e, client, pause, "90000", write]
              until:
                exec:
                  - redis-cli
                  - eval_ro
                  - |
                    local info = redis.call('info', 'replication')
                    local last = info:match('master_repl_offset:(%d+)')
                    for offset in info:gmatch(',offset=(%d+)') do
                      if offset ~= last then return 'behind' end
                    end
                    return 'caught up'
                  - "0"
                equals: caught up
              deadline: 20s

            - when: eviction
              unless: &demoted
                exec: [redis-cli, -h, sentinel, -p, "26379", sentinel, replicas, mymaster]
                matches: ^$(POD_NAME)\..*:6379$
              exec: [redis-cli, -e, -h, sentinel, -p, "26379", sentinel, failover, mymaster]
              until: *demoted
              deadline: 30s

        - name: replicas
