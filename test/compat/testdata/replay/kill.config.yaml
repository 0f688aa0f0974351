apiVersion: v1
kind: ConfigMap
metadata: {name: config-teardown}
data: {timeout: 45s, on-timeout: kill}
