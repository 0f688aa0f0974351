# What the test cluster sets over Knative Serving's defaults.
apiVersion: v1
kind: ConfigMap
metadata: {name: config-network, namespace: knative-serving}
data:
  ingress-class: traefik.ingress.networking.knative.dev
---
# A test of a Service that has scaled to zero should not wait half a minute for it.
apiVersion: v1
kind: ConfigMap
metadata: {name: config-autoscaler, namespace: knative-serving}
data:
  scale-to-zero-grace-period: 6s
---
# Traefik runs on the node, so its Service names the address by hand.
apiVersion: v1
kind: Service
metadata: {name: ingress, namespace: knative-serving}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: ingress
  namespace: knative-serving
  labels: {kubernetes.io/service-name: ingress}
addressType: IPv4
ports: [{name: http, port: 80}]
endpoints: [{addresses: ["@NODE_IP@"]}]
