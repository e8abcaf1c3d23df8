# A pod that only sleeps. Without requests or limits it is BestEffort.
apiVersion: v1
kind: Pod
metadata:
  name: idle
spec:
  # The node's resolver. Without this line the agent notes that no clusterDNS is set.
  dnsPolicy: Default
  containers:
    - name: sleep
      image: localhost/busybox:1
      command: [sh, -c, "trap 'exit 0' TERM; while :; do sleep 3600 & wait; done"]
