apiVersion: v1
kind: ConfigMap
metadata: {name: config-teardown}
data: {timeout: soon}
