# A pod's owner that is not listed has been deleted. test/apiserver fills in what is left out.

# A rule that runs to its end.
---
{apiVersion: v1, kind: Namespace, metadata: {name: drained, uid: drained, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: drained, name: config-teardown}, data: {rules: "[{name: db, selector: app=db, settle: 0s, stages: [{name: all, order: ordinal, drain: {port: http, path: /drain}}]}]"}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: drained, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: drained-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: drained, name: db-1, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: drained-db, controller: true}]}}

# A delete that is refused.
---
{apiVersion: v1, kind: Namespace, metadata: {name: stuck, uid: stuck, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: stuck, name: db-1, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: stuck-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: stuck, name: db-2, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: stuck-db, controller: true}], annotations: {refuse-delete: always}}}

# The collector was first.
---
{apiVersion: v1, kind: Namespace, metadata: {name: lost, uid: lost, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: lost, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: lost-db, controller: true}], deletionTimestamp: $SOON, deletionGracePeriodSeconds: 3600}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: lost, name: db-1, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: lost-db, controller: true}], deletionTimestamp: $SOON, deletionGracePeriodSeconds: 3600}}

# A pod that has outstayed its grace.
---
{apiVersion: v1, kind: Namespace, metadata: {name: overdue, uid: overdue, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: overdue, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: overdue-db, controller: true}], deletionTimestamp: 2000-01-01T00:00:00Z, deletionGracePeriodSeconds: 30}}

# A timeout.
---
{apiVersion: v1, kind: Namespace, metadata: {name: late, uid: late, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: late, name: config-teardown}, data: {timeout: 1s}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: late, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: late-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: late, name: db-1, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: late-db, controller: true}], finalizers: [example.com/slow]}}

# A hook that cannot be called, and a pod that the rule cannot hold.
---
{apiVersion: v1, kind: Namespace, metadata: {name: failing, uid: failing, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: failing, name: config-teardown}, data: {rules: "[{name: db, selector: app=db, settle: 0s, stages: [{name: all, drain: {port: none, path: /drain, onFailure: hold}}]}]"}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: failing, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: failing-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: failing, name: bare, labels: {app: db}}}

# Nothing is done.
---
{apiVersion: v1, kind: Namespace, metadata: {name: observed, uid: observed, labels: {teardown.dev/mode: observe}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: observed, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: observed-db, controller: true}]}}

# A bad policy and a bad annotation.
---
{apiVersion: v1, kind: Namespace, metadata: {name: mistaken, uid: mistaken, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: mistaken, name: config-teardown}, data: {timeout: soon}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: mistaken, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: mistaken-db, controller: true}], annotations: {teardown.dev/grace-period: soon}}}

# A new owner of the same name waits.
---
{apiVersion: v1, kind: Namespace, metadata: {name: waiting, uid: waiting, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: waiting, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: waiting-db, controller: true}], finalizers: [example.com/slow]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: waiting, name: db-1, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: waiting-db, controller: true}], finalizers: [example.com/slow]}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: waiting, name: db, uid: new}}

# A new owner of the same name ends the order.
---
{apiVersion: v1, kind: Namespace, metadata: {name: released, uid: released, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: released, name: config-teardown}, data: {on-recreate: release}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: released, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: released-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: released, name: db-1, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: released-db, controller: true}], finalizers: [example.com/slow]}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: released, name: db, uid: new}}

# Live objects get our finalizers, and a deleted one waits.
---
{apiVersion: v1, kind: Namespace, metadata: {name: finalized, uid: finalized, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: finalized, name: config-teardown}, data: {foreground: StatefulSet.apps, rules: "[{name: web, selector: app=web, keep: {services: app=web}}]"}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: finalized, name: web, uid: service, labels: {app: web}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: finalized, name: web}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: finalized, name: web-0, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: web, uid: finalized-web, controller: true}]}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: finalized, name: db, deletionTimestamp: $NOW, finalizers: [teardown.dev/foreground]}, spec: {selector: {matchLabels: {app: db}}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: finalized, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: finalized-db, controller: true}], finalizers: [example.com/slow]}}

# An ownerless pod matches a deleted owner's selector.
---
{apiVersion: v1, kind: Namespace, metadata: {name: leftover, uid: leftover, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: leftover, name: config-teardown}, data: {foreground: StatefulSet.apps}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: leftover, name: db, deletionTimestamp: $NOW, finalizers: [teardown.dev/foreground]}, spec: {selector: {matchLabels: {app: db}}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: leftover, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: leftover-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: leftover, name: bare, labels: {app: db}}}

# What `delete --now` leaves when it is killed.
---
{apiVersion: v1, kind: Namespace, metadata: {name: interrupted, uid: interrupted, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: interrupted, name: db, finalizers: [teardown.dev/now]}}
