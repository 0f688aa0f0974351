---
apiVersion: v1
data:
  state.json: '{"version":1,"namespaceUID":"namespace","teardown":{"key":"rule/shop/config-teardown/etl/a","subject":{"apiVersion":"apps/v1","kind":"StatefulSet","name":"workers","uid":"set"},"started":"2026-12-25T09:00:00.123456789Z","revision":4,"rule":{"name":"etl","selector":"app=etl","groupBy":"job","timeout":"5m0s","settle":"5s","keepServices":"role=boss","stages":[{"name":"workers","selector":"role=worker","order":"reverse-ordinal","batch":2,"grace":"20s","drain":{"scheme":"https","port":"http","serverName":"etl.example.com","method":"POST","path":"/drain","headers":{"Content-Type":"text/plain"},"body":"now","credentials":"etl","timeout":"7s","until":{"path":"/status","jsonPath":"{.state}","equals":"idle"},"onFailure":"hold"},"origin":{"source":"shop/config-teardown","key":"rules","line":7}},{"name":"boss","order":"parallel","grace":"pod","origin":{"source":"shop/config-teardown","key":"rules","line":23}}],"origin":{"source":"shop/config-teardown","key":"rules","line":1}},"group":"a","onTimeout":"kill","onRecreate":"finish","neverShorten":true,"owners":[{"apiVersion":"apps/v1","kind":"StatefulSet","name":"workers","uid":"set"}],"pods":{"first":{"drained":true,"missed":true},"last":{"stage":1,"turn":2,"grace":"20s"}},"stage":1,"reached":2,"cut":"timed_out","lost":true,"via":["between"]}}'
kind: ConfigMap
metadata:
  labels:
    teardown.dev/namespace: shop
    teardown.dev/stored: teardown
  name: teardown-shop-265c3b8a146cb230
  namespace: teardown-system
---
apiVersion: v1
data:
  state.json: '{"version":1,"namespaceUID":"namespace","policy":{"source":{"namespace":"shop","name":"config-teardown","data":{"timeout":"5m"}},"missingSince":"2026-12-25T09:00:00.123456789Z"}}'
kind: ConfigMap
metadata:
  labels:
    teardown.dev/namespace: shop
    teardown.dev/stored: policy
  name: policy-shop-09095937345dcee6
  namespace: teardown-system
---
apiVersion: v1
data:
  state.json: '{"version":1,"namespaceUID":"namespace","finalized":["Deployment.apps","Service"]}'
kind: ConfigMap
metadata:
  labels:
    teardown.dev/namespace: shop
    teardown.dev/stored: finalizers
  name: finalizers-shop-c4d120e671bb8a32
  namespace: teardown-system
