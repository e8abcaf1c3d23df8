# Takes two huge pages of 2 MiB, and shows how many it may have.
# Set pages aside first: echo 16 | sudo tee /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages
apiVersion: v1
kind: Pod
metadata:
  name: huge-pages
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:1
      command:
        - sh
        - -c
        - fallocate -l 4194304 /huge/buffer; echo "limit $LIMIT MiB"; grep /huge /proc/mounts; exec sleep 86400
      env:
        - name: LIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.hugepages-2Mi, divisor: 1Mi}
      resources:
        limits: {memory: 32Mi, hugepages-2Mi: 8Mi} # huge pages need a cpu or memory request beside them
      volumeMounts:
        - {name: huge, mountPath: /huge}
  volumes:
    - name: huge
      emptyDir: {medium: HugePages}
