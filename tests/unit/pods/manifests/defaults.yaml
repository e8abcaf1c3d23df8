# defaults.kubelet.json is what kubelet 1.34.3 made of this on a node named test-node.
apiVersion: v1
kind: Pod
metadata: {name: full, namespace: ns, labels: {a: b}, annotations: {x: z}, creationTimestamp: null, generateName: ""}
spec:
  hostNetwork: true
  hostPID: false
  automountServiceAccountToken: false
  priority: 0
  dnsPolicy: ""
  tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}, {key: b, value: c, effect: NoSchedule}]
  initContainers:
  - {name: side, image: "a@sha256:0000000000000000000000000000000000000000000000000000000000000000", imagePullPolicy: Never, restartPolicy: Always, ports: [{containerPort: 82}]}
  containers:
  - name: c
    image: localhost:1/busybox
    args: []
    ports: [{containerPort: 81, name: web}]
    resources: {limits: {cpu: 0.5, memory: 1024Mi}, requests: {cpu: "0.0001"}}
    env:
    - {name: A, value: ""}
    - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: C, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
    livenessProbe: {httpGet: {port: web}, timeoutSeconds: 0}
    readinessProbe: {grpc: {port: 1}}
    lifecycle: {preStop: {httpGet: {port: 1}}}
    securityContext: {privileged: false, runAsUser: 0, capabilities: {}}
    volumeMounts: [{name: a, mountPath: /a, readOnly: false}]
  volumes:
  - {name: a}
  - {name: b, hostPath: {path: /tmp}}
  - {name: c, emptyDir: {sizeLimit: 1.5Gi}}
  - {name: d, downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.labels}}]}}
  - {name: e, projected: {sources: [{downwardAPI: {items: [{path: p, resourceFieldRef: {containerName: c, resource: limits.cpu}}]}}]}}
status: {phase: Running}
