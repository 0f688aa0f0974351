apiVersion: v1
kind: ConfigMap
metadata:
  name: redis-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: db-redis
      selector: app.kubernetes.io/name=redis
      groupBy: app.kubernetes.io/instance
      keep:
        services: app.kubernetes.io/name=redis
      timeout: 5m
      stages:
        # The first pod, which starts as the master, stops last and so has every write.
        - name: servers
          order: reverse-ordinal
          batch: 1
          drain:
            # A master waits until a peer's Sentinel has met the others, and knows a replica that can take over.
            - when: scale-in, rollout, eviction
              container: redis
              until:
                exec:
                  - sh
                  - -ec
                  - |
                    export REDISCLI_AUTH="$(cat "$REDIS_PASSWORD_FILE")"
                    role=$(redis-cli -e -p 6379 role)
                    case $role in slave*) echo ready; exit; esac
                    sentinel="redis-cli -e -h $(PEER_IP) -p 26379 sentinel"
                    master=$($sentinel masters)
                    field() { echo "$master" | sed -n "/^$1\$/{n;p;}"; }
                    [ "$(field flags)" = master ] && [ "$(field num-other-sentinels)" != 0 ] || exit 0
                    $sentinel replicas "$(field name)" |
                      awk 'key == "flags" {up = $0 == "slave"} key == "master-link-status" && up && $0 == "ok" {print "ready"} {key = $0}'
                matches: ^ready$
              deadline: 1m

            # It stops acknowledging writes, and lets every replica catch up.
            - when: scale-in, rollout, eviction
              container: redis
              unless: &demoted
                exec:
                  - sh
                  - -ec
                  - |
                    export REDISCLI_AUTH="$(cat "$REDIS_PASSWORD_FILE")"
                    case $(redis-cli -e -p 6379 role) in slave*) exit; esac
                    own=$(redis-cli -e -p 6379 info server | sed -n 's/^run_id:\([0-9a-f]*\).*/\1/p')
                    master=$(redis-cli -e -h $(PEER_IP) -p 26379 sentinel masters | sed -n '/^runid$/{n;p;}')
                    [ -n "$own" ] && [ -n "$master" ] && [ "$own" != "$master" ]
              exec:
                - sh
                - -ec
                - |
                  export REDISCLI_AUTH="$(cat "$REDIS_PASSWORD_FILE")"
                  redis-cli -e -p 6379 client pause 60000 write
              until:
                exec:
                  - sh
                  - -ec
                  - |
                    export REDISCLI_AUTH="$(cat "$REDIS_PASSWORD_FILE")"
                    redis-cli -e -p 6379 role | awk 'NR == 2 {last = $0} NR > 2 && NR % 3 == 2 && $0 != last {behind = 1} END {exit behind || NR < 5}'
              deadline: 20s

            # A peer's Sentinel fails over.
            - when: scale-in, rollout, eviction
              container: redis
              unless: *demoted
              exec:
                - sh
                - -ec
                - |
                  export REDISCLI_AUTH="$(cat "$REDIS_PASSWORD_FILE")"
                  sentinel="redis-cli -e -h $(PEER_IP) -p 26379 sentinel"
                  $sentinel failover "$($sentinel masters | sed -n 2p)"
              until: *demoted
              deadline: 30s
              showOutput: true
