names: [patroni, spilo, spilo-15, spilo-16, spilo-17, spilo-18]
ports: [patroni, "8008"]
---
{{- if .Variable "PATRONI_RESTAPI_CERTFILE" "SSL_RESTAPI_CERTIFICATE_FILE"}}{{.Decline "its API uses TLS, which the template for Patroni does not cover."}}{{end}}
{{- $connection := printf "port: %s" .Port}}
{{- if .Variable "PATRONI_RESTAPI_PASSWORD"}}
{{- $connection = printf "%s\n        credentials: %s" $connection .Name}}
{{- .Secret "username" (.FromPod "printenv PATRONI_RESTAPI_USERNAME")}}
{{- .Secret "password" (.FromPod "printenv PATRONI_RESTAPI_PASSWORD")}}
{{- .Secret "ports" .PortNumber}}
{{- .Secret "paths" "/cluster, /leader, /switchover"}}
{{- end}}
timeout: 10m
stages:
  - name: members
    order: reverse-ordinal
    batch: 1
    drain:
      # A leader switches over. Patroni refuses if no replica can take its place.
      - when: scale-in, {{.Restarts}}
        {{$connection}}
        unless: {path: /leader, not: true}
        path: /switchover
        body: {leader: $(POD_NAME)}
        until: {path: /leader, not: true}
        timeout: 1m
        deadline: 90s
        showOutput: true

      # The member that starts first will lead, so the first pod takes over, stops last, and has every write.
      - when: delete, scale-to-zero
        once: true
        port: {{.Port}}
        method: GET
        path: /cluster
        capture: {FIRST: '.members[0].name', LEADER: '.members[?(@.role=="leader")].name'}
        deadline: 30s
      - when: delete, scale-to-zero
        once: true
        {{$connection}}
        unless: &first-leads {path: /cluster, jsonPath: '.members[0].role', equals: leader}
        path: /switchover
        body: {leader: $(LEADER), candidate: $(FIRST)}
        until: *first-leads
        timeout: 1m
        deadline: 90s
        showOutput: true
{{- if .StartsTogether}}

      # Here any member may start first. Patroni promotes none that is a whole WAL segment behind.
      - when: delete, scale-to-zero
        container: {{.Container}}
        exec: [psql, --username=postgres, --command, "select pg_switch_wal(), pg_logical_emit_message(false, 'teardown', ''), pg_switch_wal() where not pg_is_in_recovery()"]
        deadline: 30s
        showOutput: true
{{- end}}
