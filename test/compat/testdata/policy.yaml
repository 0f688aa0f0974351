# Every key, and every field of a rule, a stage and a hook. No value is the default.
apiVersion: v1
kind: ConfigMap
metadata: {name: config-teardown}
data:
  _example: ignored
  service-grace-period: 3s
  statefulset-order: ordinal
  statefulset-batch: "2"
  statefulset-grace-period: 2m
  timeout: 20m
  on-timeout: kill
  on-recreate: release
  foreground: Deployment.apps
  recipes: flink, teraslice, celeborn, cluster-api
  rules: |
    - name: etl
      selector: part-of=etl
      groupBy: job
      timeout: 5m
      settle: 1m
      keep: {services: role=boss}
      stages:
        - name: workers
          selector: role=worker
          order: reverse-ordinal
          batch: 2
          grace: 20s
          drain:
            scheme: https
            serverName: etl.example.com
            port: http
            method: PUT
            path: /drain/$(POD_NAMESPACE)/$(POD_NAME)
            headers: {X-Reason: teardown}
            body: {member: $(POD_ORDINAL)}
            credentials: etl
            timeout: 7s
            until: {path: /status, jsonPath: "{.state}", equals: idle}
            onFailure: hold
        - name: boss
          drain: {port: 8080, path: /stop}
