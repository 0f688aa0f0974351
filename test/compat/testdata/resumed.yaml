# The objects of stored/resumed.yaml. The policy that began the teardown has gone.
---
{apiVersion: v1, kind: Namespace, metadata: {name: resumed, uid: resumed, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: resumed, name: db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: resumed-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: resumed, name: db-1, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: resumed-db, controller: true}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: resumed, name: db-2, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: resumed-db, controller: true}]}}
