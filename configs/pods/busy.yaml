# Spins for ever, so its CPU use in /metrics/resource shows the limit at work: 50 millicores.
# Requests default to the limits, which makes it Guaranteed.
apiVersion: v1
kind: Pod
metadata:
  name: busy
spec:
  dnsPolicy: Default
  containers:
    - name: spin
      image: localhost/busybox:1
      command: [sh, -c, "trap 'exit 0' TERM; while :; do :; done"]
      resources:
        limits: {cpu: 50m, memory: 32Mi}
