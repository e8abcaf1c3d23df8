# For a cluster: the node needs 50-gated-fields.conf among its drop-ins, and the API server the same gates.
# The container exits with 42 once, is restarted by its rule, and then succeeds.
apiVersion: v1
kind: Pod
metadata:
  name: gated-fields
spec:
  os: {name: linux}  # stopSignal needs it
  hostnameOverride: worker.example.com
  restartPolicy: Never
  initContainers:
  - name: configure
    image: localhost/busybox:1
    command: [sh, -c, "echo GREETING=hello >/work/settings.env"]
    volumeMounts:
    - {name: work, mountPath: /work}
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, "mkdir /work/tried 2>/dev/null && exit 42; echo $GREETING from `hostname`"]
    restartPolicy: Never
    restartPolicyRules:
    - action: Restart
      exitCodes: {operator: In, values: [42]}
    env:
    - name: GREETING
      valueFrom:
        fileKeyRef: {volumeName: work, path: settings.env, key: GREETING}
    lifecycle:
      stopSignal: SIGUSR1
    volumeMounts:
    - {name: work, mountPath: /work}
  volumes:
  - {name: work, emptyDir: {}}
