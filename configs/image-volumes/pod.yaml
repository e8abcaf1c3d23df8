# Mounts another image. Needs containerd 2.1, and 50-image-volumes.conf among the drop-ins.
apiVersion: v1
kind: Pod
metadata:
  name: image-volume
spec:
  terminationGracePeriodSeconds: 2
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, "ls /other/etc && exec sleep inf"]
    volumeMounts:
    - {name: other, mountPath: /other}
  volumes:
  - name: other
    image: {reference: "localhost/pause:1", pullPolicy: IfNotPresent}
