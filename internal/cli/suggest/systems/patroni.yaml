names: [patroni, spilo, spilo-15, spilo-16, spilo-17, spilo-18]
ports: [patroni, "8008"]
---
{{- if variable "PATRONI_RESTAPI_CERTFILE" "SSL_RESTAPI_CERTIFICATE_FILE"}}{{decline "its API uses TLS, which the template for Patroni does not cover."}}{{end}}
{{- $connection := printf "port: %s" port}}
{{- if variable "PATRONI_RESTAPI_PASSWORD"}}
{{- $connection = printf "%s\n        credentials: %s" $connection .Name}}
{{- secret "username" (fromPod "printenv PATRONI_RESTAPI_USERNAME")}}
{{- secret "password" (fromPod "printenv PATRONI_RESTAPI_PASSWORD")}}
{{- secret "ports" portNumber}}
{{- secret "paths" "/leader, /patroni, /switchover"}}
{{- end}}
timeout: 10m
stages:
  - name: members
    order: reverse-ordinal
    batch: 1
    drain:
      # A leader switches over. Patroni would take a replica that is Ready and does not stream yet, and lose writes.
      - when: scale-in, {{restarts}}
        port: {{port}}
        until: {path: /patroni, matches: '"role": "replica"|"state": "streaming"'}
        deadline: 1m
      - when: scale-in, {{restarts}}
        {{$connection}}
        unless: {path: /leader, not: true}
        path: /switchover
        body: {leader: $(POD_NAME)}
        until: {path: /leader, not: true}
        timeout: 50s
        deadline: 50s
        showOutput: true

      # The member that starts first will lead, so the first pod takes over, stops last, and has every write.
      - when: delete, scale-to-zero
        port: {{port}}
        unless: {path: /cluster, jsonPath: '.members[0].role', equals: leader}
        method: GET
        path: /patroni
        until: {path: /patroni, matches: '"role": "replica"|-0", [^}]*"state": "streaming"'}
        deadline: 1m
      - when: delete, scale-to-zero
        port: {{port}}
        method: GET
        path: /cluster
        capture: {FIRST: '.members[0].name'}
        deadline: 30s
      - when: delete, scale-to-zero
        {{$connection}}
        unless: {path: /patroni, matches: '-0", [^}]*"state": "streaming"', not: true}
        path: /switchover
        body: {leader: $(POD_NAME), candidate: $(FIRST)}
        until: {path: /leader, not: true}
        timeout: 1m
        deadline: 90s
        showOutput: true
{{- if startsTogether}}

      # Here any member may start first. Patroni promotes none that is over 1 MiB behind.
      - when: delete, scale-to-zero
        container: {{container}}
        exec: [psql, --username=postgres, --command, "select pg_logical_emit_message(true, 'teardown', repeat('.', 2000000)) where not pg_is_in_recovery()"]
        deadline: 30s
        showOutput: true
{{- end}}
