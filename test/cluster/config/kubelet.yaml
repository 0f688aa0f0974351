apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
clusterDomain: cluster.local
clusterDNS: ["@NODE_IP@"]
resolvConf: ""
maxPods: 250
# Only the cluster's own network namespace reaches the kubelet.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# The machine is someone's workstation: its swap and its full disk are no reason
# to evict a pod, or to drop an image that cannot be pulled again.
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 0%
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
