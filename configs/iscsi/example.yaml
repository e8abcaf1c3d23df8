# A pod with an iSCSI disk, behind a PersistentVolume and with CHAP. See docs/volumes.md#iscsi.
# Write your own portal, target and credentials. The node needs open-iscsi, and formats the disk if it is blank.
apiVersion: v1
kind: Secret
metadata:
  name: chap
type: kubernetes.io/iscsi-chap
stringData:
  node.session.auth.username: example
  node.session.auth.password: change-me-please
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: iscsi-disk
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  mountOptions: [noatime]
  iscsi:
    targetPortal: 192.0.2.10:3260
    iqn: iqn.2001-04.com.example:disk
    lun: 1
    fsType: ext4
    chapAuthSession: true
    secretRef: {name: chap, namespace: default}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: iscsi-disk
spec:
  storageClassName: ""
  volumeName: iscsi-disk
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: iscsi-writer
spec:
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, "date >>/data/starts; cat /data/starts; exec sleep 86400"]
    volumeMounts:
    - {name: data, mountPath: /data}
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: iscsi-disk}
