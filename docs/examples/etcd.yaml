apiVersion: v1
kind: ConfigMap
metadata:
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
            # A deletion: one snapshot, before any member stops.
            - once: true
              exec: [etcdctl, snapshot, save, /var/lib/etcd/final.db]
              timeout: 5m

            # Any other stop: a leader hands over to a peer.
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

            # A scale-in: a peer removes the member.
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
