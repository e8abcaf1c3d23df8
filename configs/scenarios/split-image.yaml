description: >
  A split image filesystem. Large models fill the image disk, which costs images but no pod. An indexer fills
  the other disk through its writable layer, which costs that pod but no image.
duration: 2w
seed: 3

settings:
  imageGCHighThresholdPercent: 75
  imageGCLowThresholdPercent: 55

node:
  layout: split-image
  disk: {size: 40Gi, used: 10Gi}
  imageDisk: 80Gi
  memory: {size: 32Gi, used: 1Gi}
  bandwidth: 100Mi/s

unpackFactor: 1.2  # weights hardly compress

layers:
  cuda: 3Gi

images:
  - name: registry.example/model:{1..14}
    size: 2Gi..3Gi
    layers: [cuda]
  - name: registry.example/indexer:1
    size: 150Mi

pods:
  - name: model
    image: registry.example/model:{n}
    every: 1d
    memory: 10Gi..14Gi
    disk: 1Gi
    requests: {memory: 16Gi, ephemeral-storage: 2Gi}
  - name: indexer
    image: registry.example/indexer:1
    memory: 1Gi
    diskGrowth: 6Gi/d

expect:
  - evictions of indexer == 3
  - evictions of model == 0
  - removals of registry.example/model:* > 0
  - pulledAgain == 0
  - peakImageDisk < 85%
