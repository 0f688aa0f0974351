names: [opensearch]
ports: [http, rest-api, "9200"]
spansReleases: true
---
{{- $plain := has `^DISABLE_SECURITY_PLUGIN=true`}}
{{- if variable "OPENSEARCH_CLUSTER_MASTER_HOSTS"}}
{{- if has `^OPENSEARCH_ENABLE_SECURITY=true`}}{{decline "the template for OpenSearch does not cover this image's security settings."}}{{end}}
{{- $plain = true}}
{{- end}}
{{- $connection := printf "port: %s" port}}
{{- if not $plain}}
{{- $connection = printf "%s\n        scheme: https\n        serverName: localhost\n        credentials: %s" $connection .Name}}
{{- say "The rule expects the image's demo certificate, which is for localhost. With your own, change serverName and the Secret's CA."}}
{{- secret "username" "admin"}}
{{- if variable "OPENSEARCH_INITIAL_ADMIN_PASSWORD"}}{{secret "password" (fromPod "printenv OPENSEARCH_INITIAL_ADMIN_PASSWORD")}}
{{- else}}{{secret "password" "${OPENSEARCH_PASSWORD:?set it to the password of admin}"}}{{end}}
{{- secret "ca.crt" (fromPod "cat config/root-ca.pem")}}
{{- secret "ports" portNumber}}
{{- secret "paths" "/, /_cat/allocation/_local, /_cluster/health, /_cluster/settings, /_cluster/voting_config_exclusions"}}
{{- end}}
timeout: 6h
stages:
  - name: nodes
    order: reverse-ordinal
    batch: 1 # each setting below names one node
    drain:
      # Ready says only that a node listens. Wait until the last one's shards have recovered.
{{- if rollsOut}}
      - when: rollout
        {{$connection}}
        until: {path: /_cluster/health, jsonPath: .status, equals: green}
        deadline: 30m
        showOutput: true
{{- end}}
      - when: eviction
        {{$connection}}
        until: {path: /_cluster/health, jsonPath: .status, equals: green}
        deadline: 90s # a node's drainer gives up after two minutes
        showOutput: true

      # Move the shards off, however long that takes.
      - when: scale-in
        {{$connection}}
        method: GET
        path: /
        capture: {NODE: .name}
        onFailure: hold
      - when: scale-in
        {{$connection}}
        method: PUT
        path: /_cluster/settings
        body: {persistent: {cluster.routing.allocation.exclude._name: $(NODE)}}
        until:
          path: /_cat/allocation/_local?format=json
          jsonPath: '{[?(@.node!="UNASSIGNED")].shards}'
          equals: "0"
        onFailure: hold

      # Give up the node's vote. The list holds ten nodes, so clear it first.
      - when: scale-in
        {{$connection}}
        method: DELETE
        path: /_cluster/voting_config_exclusions?wait_for_removal=false
        onFailure: hold
      - when: scale-in
        {{$connection}}
        path: /_cluster/voting_config_exclusions?node_names=$(NODE)
        timeout: 1m
        onFailure: hold
