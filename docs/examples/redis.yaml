apiVersion: v1
kind: ConfigMap
metadata:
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
        # On a deletion, nobody is left to start a failover.
        - name: sentinels
          selector: app=sentinel

        - name: master
          selector: app=redis
          probe: {exec: [redis-cli, role], matches: \Amaster$}
          drain:
            # Stop acknowledging writes, and let every replica catch up.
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

            # Fail over, until Sentinel counts this pod among the replicas.
            - when: eviction
              unless: &demoted
                exec: [redis-cli, -h, sentinel, -p, "26379", sentinel, replicas, mymaster]
                matches: ^$(POD_NAME)\..*:6379$
              exec: [redis-cli, -e, -h, sentinel, -p, "26379", sentinel, failover, mymaster]
              until: *demoted
              deadline: 30s

        - name: replicas
