# Four shards of 500 nodes, on the cluster that they join. Apply rbac.yaml first, and put in your image.
#
#     kubectl -n nodeagent-fleet exec fleet-0 -- nodeagent fleet status
apiVersion: v1
kind: ConfigMap
metadata: {name: fleet, namespace: nodeagent-fleet}
data:
  fleet.yaml: |
    groups:
      - zones: [east, west, north]
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: here
    contexts: [{name: here, context: {cluster: here, user: fleet}}]
    clusters:
      - name: here
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users: [{name: fleet, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: fleet, namespace: nodeagent-fleet}
spec:
  replicas: 4 # and the same number in --shard. To change it, scale to 0 first
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: nodeagent-fleet}}
  template:
    metadata: {labels: {app: nodeagent-fleet}}
    spec:
      serviceAccountName: fleet
      terminationGracePeriodSeconds: 300 # to remove its Nodes and their pods
      affinity:
        nodeAffinity: # on a simulated node, a shard would only seem to run
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: nodeagent/simulated, operator: DoesNotExist}]}]
      containers:
        - name: fleet
          image: registry.example/nodeagent:latest
          args:
            - fleet
            - /etc/fleet/fleet.yaml
            - --nodes=2000
            - --shard=$(SHARD)/4
            - --kubeconfig=/etc/fleet/kubeconfig
            - --node-ip=$(POD_IP) # the API server must be able to reach pods
          env:
            - name: SHARD
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          resources: {requests: {cpu: 250m, memory: 1Gi}}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /etc/fleet, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: files, configMap: {name: fleet}}
        - {name: tmp, emptyDir: {}}
