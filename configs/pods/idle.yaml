# The least that a pod needs. Without requests or limits it is BestEffort.
apiVersion: v1
kind: Pod
metadata:
  name: idle
spec:
  containers:
    - name: sleep
      image: localhost/busybox:1
      command: [sh, -c, "trap 'exit 0' TERM; while :; do sleep 3600 & wait; done"]
