description: >
  A CI runner that fills its disk. Each job picks one of 50 toolchain images, so images are removed and
  pulled again all month. A cache that nobody prunes leaves less room each day, until a runaway build is evicted.
duration: 30d
seed: 1

settings:
  imageGCHighThresholdPercent: 80
  imageGCLowThresholdPercent: 70

node:
  disk: {size: 100Gi, used: 15Gi}
  memory: {size: 16Gi, used: 1Gi}

layers:
  debian: 120Mi
  compilers: 600Mi

images:
  - name: registry.example/runner:1
    size: 80Mi
    layers: [debian]
  - name: registry.example/toolchain:{1..50}
    size: 300Mi..900Mi
    layers: [debian, compilers]

pods:
  - name: runner
    image: registry.example/runner:1
    memory: 200Mi
    requests: {memory: 256Mi, ephemeral-storage: 1Gi}
    priority: 1000
  - name: job
    image: registry.example/toolchain:{1..50}
    every: 3h
    for: 20m..90m
    memory: 1Gi..4Gi
    disk: 500Mi..3Gi
  - name: runaway
    image: registry.example/toolchain:1
    at: 24d
    for: 12h
    diskGrowth: 8Gi/h
    replace: false

files:
  - {size: 1Gi, at: 1d, every: 1d}  # the cache

expect:
  - pulledAgain > 20Gi
  - evictions of runaway == 1
  - evictions of runner == 0
  - removals of registry.example/runner:1 == 0
  - peakDisk < 90%
