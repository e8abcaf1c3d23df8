# Simulated GPUs, as ResourceSlices: nodeagent fleet configs/fleet/gpus.yaml,
# and then: kubectl apply -f configs/fleet/gpu-workloads.yaml
name: gpus

groups:
  - name: small
    count: 4
    devices:
      - driver: gpu.example.com
        count: 2
        attributes: {model: small, driverVersion: {version: 1.4.0}}
        capacity: {memory: 16Gi}
  - name: large
    count: 2
    cpus: 32
    memory: 128Gi
    devices:
      - driver: gpu.example.com
        count: 8
        attributes: {model: large, driverVersion: {version: 2.0.1}, linked: true}
        capacity: {memory: 80Gi}
