# How simulated nodes and their pods behave: Ready at once, gone at once. A pod on its
# host's network is on loopback, where a test can answer for it. One may ask for time to stop.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  next:
    statusTemplate: |
      phase: Running
      allocatable: {cpu: 1k, memory: 1Ti, pods: 1M}
      capacity: {cpu: 1k, memory: 1Ti, pods: 1M}
      conditions:
        - {type: Ready, status: "True", lastHeartbeatTime: {{ Now | Quote }}, lastTransitionTime: {{ Now | Quote }} }
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
  next:
    statusTemplate: |
      phase: Running
      startTime: {{ Now | Quote }}
      {{ if .spec.hostNetwork }}podIP: 127.0.0.1{{ end }}
      conditions:
        - {type: Ready, status: "True", lastTransitionTime: {{ Now | Quote }} }
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-gone}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      # kwok deletes by name. To act on the change that its own delete makes would hit a replacement.
      - {key: '.metadata.deletionGracePeriodSeconds | tostring', operator: NotIn, values: ["0"]}
      # A finalizer stands for a process that goes on. The node's delete would end its grace.
      - {key: '.metadata.finalizers.[]', operator: DoesNotExist}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '.metadata.annotations["example.com/stops-in"]'}
  next:
    delete: true
