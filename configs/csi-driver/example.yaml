# With driver.py running on the node: kubectl apply -f example.yaml
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: loop.csi.example}
spec:
  attachRequired: false
  podInfoOnMount: true # by which it knows an inline volume
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent, Ephemeral]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: notes}
spec:
  capacity: {storage: 32Mi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: default, name: notes}
  csi: {driver: loop.csi.example, volumeHandle: notes, volumeAttributes: {size: "33554432"}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: notes, namespace: default}
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 32Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: notes, namespace: default}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sh, -c, "date >> /notes/starts; df /notes /scratch; exec sleep 86400"]
      volumeMounts:
        - {name: notes, mountPath: /notes}
        - {name: scratch, mountPath: /scratch}
  volumes:
    - {name: notes, persistentVolumeClaim: {claimName: notes}}
    - {name: scratch, csi: {driver: loop.csi.example}}
