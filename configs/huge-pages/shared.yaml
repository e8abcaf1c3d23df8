# Two containers share the huge pages of their pod.
apiVersion: v1
kind: Pod
metadata:
  name: shared-huge-pages
spec:
  terminationGracePeriodSeconds: 1
  resources:
    limits: {memory: 64Mi, hugepages-2Mi: 8Mi}
  containers:
    - name: main # may use all that the pod has
      image: localhost/busybox:1
      command: [sleep, "86400"]
      volumeMounts:
        - {name: huge, mountPath: /huge}
    - name: helper
      image: localhost/busybox:1
      command: [sleep, "86400"]
      resources:
        limits: {memory: 16Mi, hugepages-2Mi: 2Mi}
      volumeMounts:
        - {name: huge, mountPath: /huge}
  volumes:
    - name: huge
      emptyDir: {medium: HugePages-2Mi}
