apiVersion: v1
kind: ConfigMap
metadata: {name: config-teardown}
data: {timeout: 15s}
