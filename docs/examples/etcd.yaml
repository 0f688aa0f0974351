apiVersion: v1
kind: ConfigMap
metadata:
  name: etcd-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: db-etcd
      selector: app.kubernetes.io/name=etcd
      groupBy: app.kubernetes.io/instance
      keep:
        services: app.kubernetes.io/name=etcd
      timeout: 10m
      stages:
        - name: members
          order: reverse-ordinal
          batch: 1
          drain:
            # One snapshot, before any member stops. Like a pause, a deletion removes no member.
            - when: delete
              once: true
              container: etcd
              exec: [etcdctl, "--endpoints=127.0.0.1:2379", snapshot, save, "/var/run/etcd/final.db"]
              timeout: 5m
              showOutput: true

            # A leader hands over by itself on SIGTERM, but does not ask whether the others are well.
            - when: rollout, eviction
              container: etcd
              until:
                exec: [etcdctl, "--endpoints=127.0.0.1:2379", endpoint, health, --cluster]
              timeout: 30s
              deadline: 90s

            # A leader that is removed cannot hand over, so it does that first.
            - when: scale-in
              peer: true
              port: client
              path: /v3/maintenance/status
              capture: {PEER_ID: .header.member_id}
              deadline: 30s
            - when: scale-in
              unless: {path: /metrics, metric: etcd_server_is_leader, atMost: 0}
              port: client
              path: /v3/maintenance/transfer-leadership
              body: {targetID: $(PEER_ID)}
              deadline: 30s

            # A peer removes the member.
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
