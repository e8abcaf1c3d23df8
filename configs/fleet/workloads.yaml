# The first and the last get their simulated behaviour from fleet.yaml, and the second from its annotations.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 90
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers:
        - name: shop
          image: registry.example/shop:v1
          readinessProbe: {httpGet: {port: 8080}}
          resources: {requests: {cpu: 250m, memory: 256Mi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: leaky
  labels: {app: leaky}
  annotations:
    nodeagent/memory: 60Mi
    nodeagent/memory-growth: 20Mi/s
spec:
  containers:
    - name: app
      image: registry.example/leaky:1
      resources: {limits: {memory: 128Mi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: hoarder
  labels: {app: hoarder}
spec:
  containers:
    - {name: app, image: registry.example/hoarder:1}
