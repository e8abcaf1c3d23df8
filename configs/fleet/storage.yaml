# For a fleet on your own cluster: claims of this class get simulated volumes. A private cluster has both.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: simulated.nodeagent}
spec:
  attachRequired: false
  podInfoOnMount: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent, Ephemeral]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: simulated}
provisioner: simulated.nodeagent
allowVolumeExpansion: true
