names: [redis, redis-ha, valkey]
ports: [redis, valkey, "6379"]
---
{{- $sentinel := sidecarPort "sentinel" "redis-sentinel" "valkey-sentinel" "26379"}}
{{- if not $sentinel}}{{decline "its pods have no Sentinel, so nothing can take over from a master."}}{{end}}
{{- if has `^(REDIS|VALKEY)_TLS_ENABLED=(yes|true)|--tls-port`}}{{decline "it uses TLS, which the template for Redis does not cover."}}{{end}}
{{- $cli := "redis-cli"}}{{if has `\A\S*valkey`}}{{$cli = "valkey-cli"}}{{end}}
{{- $server := printf "%s -e -p %s" $cli portNumber}}
{{- $login := "# The container's environment has no password."}}
{{- with password "REDIS_PASSWORD" "VALKEY_PASSWORD" "AUTH" "REDISCLI_AUTH"}}{{$login = printf "export REDISCLI_AUTH=\"%s\"" .}}{{end}}
timeout: 5m
stages:
  # The first pod, which starts as the master, stops last and so has every write.
  - name: servers
    order: reverse-ordinal
    batch: 1
    drain:
      # A master waits until a peer's Sentinel has met the others, and knows a replica that can take over.
      - when: scale-in, {{restarts}}
        container: {{container}}
        until:
          exec:
            - sh
            - -ec
            - |
              {{$login}}
              role=$({{$server}} role)
              case $role in slave*) echo ready; exit; esac
              sentinel="{{$cli}} -e -h $(PEER_IP) -p {{$sentinel}} sentinel"
              master=$($sentinel masters)
              field() { echo "$master" | sed -n "/^$1\$/{n;p;}"; }
              [ "$(field flags)" = master ] && [ "$(field num-other-sentinels)" != 0 ] || exit 0
              $sentinel replicas "$(field name)" |
                awk 'key == "flags" {up = $0 == "slave"} key == "master-link-status" && up && $0 == "ok" {print "ready"} {key = $0}'
          matches: ^ready$
        deadline: 1m
{{- if preStop `(?i)failover|prestop`}}
{{- say "Its preStop script is taken to fail over, so the rule does not."}}
{{- else}}

      # It stops acknowledging writes, and lets every replica catch up.
      - when: scale-in, {{restarts}}
        container: {{container}}
        unless: &demoted
          exec:
            - sh
            - -ec
            - |
              {{$login}}
              case $({{$server}} role) in slave*) exit; esac
              own=$({{$server}} info server | sed -n 's/^run_id:\([0-9a-f]*\).*/\1/p')
              master=$({{$cli}} -e -h $(PEER_IP) -p {{$sentinel}} sentinel masters | sed -n '/^runid$/{n;p;}')
              [ -n "$own" ] && [ -n "$master" ] && [ "$own" != "$master" ]
        exec:
          - sh
          - -ec
          - |
            {{$login}}
            {{$server}} client pause 60000 write
        until:
          exec:
            - sh
            - -ec
            - |
              {{$login}}
              {{$server}} role | awk 'NR == 2 {last = $0} NR > 2 && NR % 3 == 2 && $0 != last {behind = 1} END {exit behind || NR < 5}'
        deadline: 20s

      # A peer's Sentinel fails over.
      - when: scale-in, {{restarts}}
        container: {{container}}
        unless: *demoted
        exec:
          - sh
          - -ec
          - |
            {{$login}}
            sentinel="{{$cli}} -e -h $(PEER_IP) -p {{$sentinel}} sentinel"
            $sentinel failover "$($sentinel masters | sed -n 2p)"
        until: *demoted
        deadline: 30s
        showOutput: true
{{- end}}
