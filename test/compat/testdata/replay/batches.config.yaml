apiVersion: v1
kind: ConfigMap
metadata: {name: config-teardown}
data: {statefulset-order: ordinal, statefulset-batch: "2", statefulset-grace-period: 10s, service-grace-period: 5s}
