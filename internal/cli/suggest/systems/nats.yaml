names: [nats]
ports: [monitor, monitoring, "8222"]
---
{{- if preStop `ldm`}}{{say "Its preStop command enters lame duck mode, so the rule does not."}}
{{- else}}{{say "Give it the preStop command \"nats-server --signal ldm=PID\". A step cannot enter lame duck mode, which ends the process."}}{{end}}
{{- say "The rule removes no server from JetStream, which takes the system account. After a scale-in, run \"nats server cluster peer-remove\"."}}
timeout: 10m
stages:
  - name: servers
    order: reverse-ordinal
    batch: 1
    drain:
      # Ready says only that a server runs. Wait until each of the others has caught up on its streams.
      - when: scale-in{{if rollsOut}}, rollout{{end}}
        peer: all
        port: {{port}}
        until: {path: /healthz}
        showOutput: true
      - when: eviction
        peer: all
        port: {{port}}
        until: {path: /healthz}
        deadline: 90s # a node's drainer gives up after two minutes
        showOutput: true
