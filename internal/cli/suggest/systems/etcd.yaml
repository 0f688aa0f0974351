names: [etcd]
ports: [client, "2379"]
---
{{- if has `(listen-client-urls|LISTEN_CLIENT_URLS)=https`}}{{decline "its clients use TLS, which the template for etcd does not cover."}}{{end}}
{{- $password := password "ETCD_ROOT_PASSWORD"}}
{{- $etcdctl := printf "etcdctl, \"--endpoints=127.0.0.1:%s\"" portNumber}}
{{- if $password}}{{$etcdctl = printf "sh, -c, 'ETCDCTL_USER=\"root:%s\" exec \"$@\"', sh, %s" $password $etcdctl}}{{end}}
timeout: 10m
stages:
  - name: members
    order: reverse-ordinal
    batch: 1
    drain:
{{- with volume}}
      # One snapshot, before any member stops. Like a pause, a deletion removes no member.
      - when: delete
        once: true
        container: {{container}}
        exec: [{{$etcdctl}}, snapshot, save, {{printf "%s/final.db" . | printf "%q"}}]
        timeout: 5m
        showOutput: true
{{end}}
      # A leader hands over by itself on SIGTERM, but does not ask whether the others are well.
      - when: {{restarts}}
        container: {{container}}
        until:
          exec: [{{$etcdctl}}, endpoint, health, --cluster]
        timeout: 30s
        deadline: 90s
{{- if hook "pre-upgrade"}}
{{- say (printf "The Job %s removes members when Helm scales in, so the rule does not. Do not use kubectl scale." (hook "pre-upgrade"))}}
{{- else if $password}}

      # A leader hands over, and a peer removes the member. etcd's HTTP API takes no password.
      - when: scale-in
        container: {{container}}
        exec:
          - sh
          - -ec
          - |
            export ETCDCTL_USER="root:{{$password}}"
            own=127.0.0.1:{{portNumber}} peer=$(PEER_IP):{{portNumber}}
            status() { etcdctl --endpoints=$1 endpoint status | cut -d, -f2 | tr -d ' '; }
            member=$(status $own)
            etcdctl --endpoints=$own move-leader "$(status $peer)" || true # a follower refuses
            etcdctl --endpoints=$peer member remove "$member"
        timeout: 30s
        deadline: 2m
        showOutput: true
{{- else}}

      # A leader that is removed cannot hand over, so it does that first.
      - when: scale-in
        peer: true
        port: {{port}}
        path: /v3/maintenance/status
        capture: {PEER_ID: .header.member_id}
        deadline: 30s
      - when: scale-in
        unless: {path: /metrics, metric: etcd_server_is_leader, atMost: 0}
        port: {{port}}
        path: /v3/maintenance/transfer-leadership
        body: {targetID: $(PEER_ID)}
        deadline: 30s

      # A peer removes the member.
      - when: scale-in
        port: {{port}}
        path: /v3/maintenance/status
        capture: {MEMBER_ID: .header.member_id}
        onFailure: hold
      - when: scale-in
        peer: true
        port: {{port}}
        path: /v3/cluster/member/remove
        body: {ID: $(MEMBER_ID)}
        accept: 404 # removed already
        onFailure: hold
{{- end}}
