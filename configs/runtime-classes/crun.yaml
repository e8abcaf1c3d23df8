# For a cluster whose nodes have this in containerd's config.toml:
#
#   [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.crun]
#   runtime_type = "io.containerd.runc.v2"
#   options = { BinaryName = "crun" }
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: light
handler: crun
overhead:
  podFixed: {cpu: 100m, memory: 16Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: under-crun
spec:
  runtimeClassName: light
  terminationGracePeriodSeconds: 2
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sleep, inf]
    resources:
      limits: {cpu: 200m, memory: 32Mi}
