# For the fleet of gpus.yaml. Its large GPUs are enough for four of these five pods.
# A private cluster has this DeviceClass already.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
    - cel: {expression: 'device.driver == "gpu.example.com"'}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: four-large-gpus}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.example.com
            count: 4
            selectors:
              - cel: {expression: 'device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("40Gi"))'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: training}
spec:
  replicas: 5
  selector: {matchLabels: {app: training}}
  template:
    metadata: {labels: {app: training}}
    spec:
      tolerations: [{key: nodeagent/simulated, operator: Exists}]
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: four-large-gpus}
      containers:
        - name: trainer
          image: registry.example/trainer:1
          resources: {claims: [{name: gpus}]}
