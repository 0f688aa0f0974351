apiVersion: apps/v1
kind: StatefulSet
metadata: {name: worker}
spec:
  replicas: 3
  template: {metadata: {labels: {role: worker, part-of: etl, job: a}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: boss}
spec:
  replicas: 1
  template: {metadata: {labels: {role: boss, part-of: etl, job: a}, annotations: {teardown.dev/grace-period: 45s}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  template: {metadata: {labels: {role: db}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: skipped}
spec:
  replicas: 1
  template: {metadata: {labels: {role: skipped, teardown.dev/skip: "true"}}}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: web}
spec:
  template: {spec: {containers: [{image: web}]}}
