# Gets two devices from plugin.py, lists them in its log, and sleeps.
# Needs containerd 2, or 1.7 with enable_cdi = true.
apiVersion: v1
kind: Pod
metadata:
  name: zeros
spec:
  dnsPolicy: Default
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sh, -c, "echo $ZERO_DEVICES; ls -l /dev/zero?; trap 'exit 0' TERM; while :; do sleep 3600 & wait; done"]
      resources:
        limits:
          example.com/zero: 2
