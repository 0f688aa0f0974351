{{- /* Mounting each known path would make directories on nodes that lack it, so the distribution is recognised here. */}}
{{- define "teardown.runtimeSocket" -}}
{{- $version := .Capabilities.KubeVersion.Version }}
{{- if .Values.reaper.runtimeSocket }}{{ .Values.reaper.runtimeSocket }}
{{- else if contains "+k0s" $version }}/run/k0s/containerd.sock
{{- else if regexMatch "[+](k3s|rke2)" $version }}/run/k3s/containerd/containerd.sock
{{- else if (lookup "v1" "Node" "" "").items | default list | first | default dict | dig "metadata" "labels" "microk8s.io/cluster" "" }}/var/snap/microk8s/common/run/containerd.sock
{{- else }}/run/containerd/containerd.sock
{{- end }}
{{- end }}

{{- if .Values.reaper.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: teardown-reaper
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: teardown-reaper
  labels: {{- include "teardown.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: teardown-reaper
  labels: {{- include "teardown.labels" . | nindent 4 }}
{{ include "teardown.binding" (list . "ClusterRole" "teardown-reaper" "teardown-reaper") }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: teardown-reaper
  namespace: {{ .Release.Namespace }}
  labels: {{- include "teardown.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: teardown-reaper}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: teardown-reaper
        {{- include "teardown.labels" . | nindent 8 }}
    spec:
      serviceAccountName: teardown-reaper
      enableServiceLinks: false
      os: {name: linux}
      {{- $linux := dict "nodeSelector" (dict "kubernetes.io/os" "linux") }}
      {{- include "teardown.placement" (list . (merge $linux .Values.reaper.scheduling)) | nindent 6 }}
      containers:
        - name: reaper
          image: {{ .Values.reaper.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [--node=$(NODE_NAME), --runtime-socket=/run/cri.sock]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources: {{- toYaml .Values.reaper.resources | nindent 12 }}
          # Root only because root owns the socket. It needs no capability.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: runtime, mountPath: /run/cri.sock, readOnly: true}
      volumes:
        - name: runtime
          hostPath: {path: {{ include "teardown.runtimeSocket" . | quote }}, type: Socket}
{{- end }}
