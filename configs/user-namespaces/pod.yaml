# Root in this pod is an unprivileged user of the node. Its log shows which.
# Needs containerd 2.0 with runc 1.2, and Linux 6.3.
apiVersion: v1
kind: Pod
metadata:
  name: own-users
spec:
  hostUsers: false
  terminationGracePeriodSeconds: 2
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, "touch /data/mine && cat /proc/self/uid_map && exec sleep inf"]
    volumeMounts:
    - {name: data, mountPath: /data}
  volumes:
  - {name: data, emptyDir: {}}
