description: >
  Weekly upgrades with a maximum age. The disk never fills, yet each old release goes ten days after its last
  use, although the agent restarts every three days. The kubelet would start counting afresh at each restart.
duration: 6w

settings:
  imageMaximumGCAge: 240h
  nodeagent:
    keepImages: ["registry.example/rescue:*"]

node:
  disk: {size: 40Gi, used: 8Gi}
  memory: {size: 8Gi, used: 600Mi}

layers:
  python: 350Mi

images:
  - name: registry.example/shop:v{1..6}
    size: 400Mi..600Mi
    layers: [python]
  - name: registry.example/report:1
    size: 700Mi
    layers: [python]
  - name: registry.example/rescue:1
    size: 200Mi
    present: true

pods:
  - name: shop
    image: registry.example/shop:v{n}
    every: 1w
    replicas: 3
    memory: 500Mi
    memoryGrowth: 100Mi/d
    limits: {memory: 1500Mi}
  - name: report  # runs less often than the maximum age, so its image is pulled each time
    image: registry.example/report:1
    at: 2d
    every: 2w
    for: 2h
    memory: 1Gi

restarts:
  - {at: 3d, every: 3d, down: 30s}

expect:
  - removalsForAge of registry.example/shop:* == 4
  - removals of registry.example/rescue:1 == 0
  - pullsAgain of registry.example/report:1 == 2
  - timeUnderPressure == 0
  - peakDisk < 50%
