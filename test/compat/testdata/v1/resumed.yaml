# A teardown in mid-drain, and the record that the function had stored. Its policy has gone.
---
{apiVersion: v1, kind: Namespace, metadata: {name: resumed, uid: resumed, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: resumed, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: resumed-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: resumed, name: db-1, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: resumed-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: resumed, name: db-2, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: resumed-db, controller: true}]}}
---
apiVersion: v1
data:
  state.json: '{"version":1,"namespaceUID":"resumed","teardown":{"key":"rule/resumed/config-teardown/db/","subject":{"apiVersion":"apps/v1","kind":"StatefulSet","name":"db","uid":"resumed-db"},"started":"2026-12-26T09:47:58.708753342Z","revision":3,"rule":{"name":"db","selector":"app=db","timeout":"30m0s","stages":[{"name":"all","order":"reverse-ordinal","batch":1,"grace":"45s","drain":{"scheme":"http","port":"http","method":"PUT","path":"/drain?member=$(POD_ORDINAL)","timeout":"10s","until":{"path":"/status"},"onFailure":"continue"},"origin":{"source":"resumed/config-teardown","key":"rules","line":1}}],"origin":{"source":"resumed/config-teardown","key":"rules","line":1}},"onTimeout":"release","onRecreate":"finish","owners":[{"apiVersion":"apps/v1","kind":"StatefulSet","name":"db","uid":"resumed-db"}],"pods":{"resumed-db-0":{"turn":2},"resumed-db-1":{"turn":1},"resumed-db-2":{"drained":true}},"stage":1,"reached":1}}'
kind: ConfigMap
metadata:
  labels:
    teardown.dev/namespace: resumed
    teardown.dev/stored: teardown
  name: teardown-resumed-cbc061a128e9a3ab
  namespace: teardown-system
