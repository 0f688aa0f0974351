- action: event
  apiVersion: apps/v1
  at: 0
  kind: StatefulSet
  message: deleted in the foreground
  name: db
- action: report
  apiVersion: apps/v1
  at: 0
  kind: StatefulSet
  message: 'Tearing down StatefulSet db: 3 pods, highest ordinal first, 1 at a time,
    with their own grace. The budget ends at 2026-12-25T08:21:03Z.'
  name: db
  reason: TeardownStarted
- action: delete
  apiVersion: v1
  at: 0
  graceSeconds: 30
  kind: Pod
  name: db-2
  propagation: Background
- action: gone
  apiVersion: v1
  at: 30
  kind: Pod
  name: db-2
- action: delete
  apiVersion: v1
  at: 30
  graceSeconds: 30
  kind: Pod
  name: db-1
  propagation: Background
- action: gone
  apiVersion: v1
  at: 60
  kind: Pod
  name: db-1
- action: delete
  apiVersion: v1
  at: 60
  graceSeconds: 30
  kind: Pod
  name: db-0
  propagation: Background
- action: gone
  apiVersion: v1
  at: 90
  kind: Pod
  name: db-0
- action: report
  apiVersion: apps/v1
  at: 90
  kind: StatefulSet
  message: 'The teardown of StatefulSet db is over after 1m30s (completed): 3 pods
    gone.'
  name: db
  reason: TeardownFinished
- action: gone
  apiVersion: apps/v1
  at: 90
  kind: StatefulSet
  name: db
