groups:
  - count: 50
    disk: 20Gi
# So that the cluster gives up on a silent node in 20 s, and not in 50.
settings: {nodeLeaseDurationSeconds: 10}
controlPlane:
  controllerManager: [--node-monitor-grace-period=20s]
