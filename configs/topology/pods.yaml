# For settings.conf, on 8 CPUs in two NUMA nodes that both have huge pages of 2 MiB, with
# `../device-plugin/plugin.py --numa-nodes 0 1 1 1` running. Who gets what depends on the order.
# `nodeagent topology` shows the result, and `nodeagent why too-wide` a refusal.
---
# Burstable, so it runs on whichever CPUs no other container has exclusively.
apiVersion: v1
kind: Pod
metadata: {name: shared}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        requests: {cpu: 100m, memory: 16Mi}
---
# Only NUMA node 1 has three devices, so its CPUs and memory are there too.
apiVersion: v1
kind: Pod
metadata: {name: near-devices}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        limits: {cpu: 2, memory: 64Mi, example.com/zero: 3}
---
# One CPU of its own, with memory and huge pages on the same NUMA node.
apiVersion: v1
kind: Pod
metadata: {name: pinned}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        limits: {cpu: 1, memory: 64Mi, hugepages-2Mi: 4Mi}
---
# Refused: four CPUs are free, but no NUMA node has three.
apiVersion: v1
kind: Pod
metadata: {name: too-wide}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        limits: {cpu: 3, memory: 64Mi}
---
# The sidecar and the main container reuse the two CPUs of the init container.
apiVersion: v1
kind: Pod
metadata: {name: staged}
spec:
  terminationGracePeriodSeconds: 1
  initContainers:
    - name: init
      image: localhost/busybox:1
      command: [grep, _allowed_list, /proc/self/status]
      resources:
        limits: {cpu: 2, memory: 64Mi}
    - name: sidecar
      restartPolicy: Always
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        limits: {cpu: 1, memory: 32Mi}
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        limits: {cpu: 1, memory: 32Mi}
---
# Refused: the last device is on NUMA node 0, and the free CPUs are on node 1.
apiVersion: v1
kind: Pod
metadata: {name: far-device}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        limits: {cpu: 1, memory: 64Mi, example.com/zero: 1}
---
# Guaranteed, but not of whole CPUs: its memory is pinned, and it shares CPUs under a quota.
apiVersion: v1
kind: Pod
metadata: {name: fraction}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        limits: {cpu: 500m, memory: 64Mi}
