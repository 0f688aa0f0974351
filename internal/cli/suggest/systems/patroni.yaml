names: [patroni, spilo, spilo-15, spilo-16, spilo-17, spilo-18]
ports: [patroni, "8008"]
---
{{- if .Variable "PATRONI_RESTAPI_CERTFILE" "SSL_RESTAPI_CERTIFICATE_FILE"}}{{.Decline "its API uses TLS, which the template for Patroni does not cover."}}{{end}}
timeout: 10m
drain:
  # A leader switches over. Patroni refuses if no replica can take its place.
  - when: scale-in, {{.Restarts}}
    port: {{.Port}}
{{- if .Variable "PATRONI_RESTAPI_PASSWORD"}}
    credentials: {{.Name}}
{{- .Secret "username" (.FromPod "printenv PATRONI_RESTAPI_USERNAME")}}
{{- .Secret "password" (.FromPod "printenv PATRONI_RESTAPI_PASSWORD")}}
{{- .Secret "ports" .PortNumber}}
{{- .Secret "paths" "/leader, /switchover"}}
{{- end}}
    unless: {path: /leader, not: true}
    path: /switchover
    body: {leader: $(POD_NAME)}
    until: {path: /leader, not: true}
    timeout: 1m
    deadline: 90s
    showOutput: true
stages:
  # On a deletion the leader stops last, so that no replica is promoted on the way out.
  - name: replicas
    batch: 1
  - name: leader
    batch: 1
    probe: {port: {{.Port}}, path: /leader}
