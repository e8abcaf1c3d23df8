# nodeagent fleet configs/fleet/fleet.yaml, and then: kubectl apply -f configs/fleet/workloads.yaml
name: demo

groups:
  - name: general
    count: 45
    cpus: 4
    memory: 16Gi
    disk: {size: 40Gi, used: 6Gi}
    zones: [east, west, north]
    settings:
      imageMinimumGCAge: 30s
  - name: gpu
    count: 5
    cpus: 32
    memory: 128Gi
    layout: split-image
    imageDisk: 200Gi
    labels: {accelerator: simulated}
    taints: ["example.com/gpu=true:NoSchedule"]
    resources: {example.com/gpu: 8}

layers:
  debian: 120Mi

images:
  - name: registry.example/shop:*
    size: 200Mi..300Mi
    layers: [debian]
    pullTime: 3s
  - name: registry.example/flaky:*
    size: 50Mi
    fails: 50%

pods:
  - selector: app=shop
    cpu: 50m..400m
    memory: 150Mi..250Mi
    readyAfter: 2s..6s
  - selector: app=hoarder
    diskGrowth: 4Gi/s
