- id: not-built-storage
  case: Storage
  kubelet: has them
  nodeagent: volumes of the types `iscsi`, `fc`, `flexVolume` and `gitRepo`; the translation of in-tree cloud volumes, such as `awsElasticBlockStore`, to CSI; mounting with an SELinux context; the group in a PersistentVolume's `gid` annotation
  reason: Use a [CSI driver](csi.md), or mount the storage on the node and use a `local` volume
  shown_by: not_built.storage
  sees:
    kubelet: {a pod with an iscsi volume: tries to attach it}
    nodeagent: {a pod with an iscsi volume: UnsupportedFeature}

- id: not-built-resources
  case: Resources
  kubelet: has them
  nodeagent: the CPU, memory and topology managers; huge pages, as capacity, requests or cgroup limits; `qosReserved` and memory QoS; limits on `systemReservedCgroup` and `kubeReservedCgroup`; moving daemons into `kubeletCgroups` and the like
  reason: Use the kubelet for pods that need pinned cores or huge pages
  shown_by: not_built.resources
  sees:
    kubelet: {a Guaranteed pod has a core of its own: true, huge pages in capacity: true}
    nodeagent: {a Guaranteed pod has a core of its own: false, huge pages in capacity: false}

- id: not-built-devices
  case: Devices
  kubelet: has them
  nodeagent: dynamic resource allocation; `allocatedResourcesStatus`; NUMA-aware choice
  reason: Use a [device plugin](devices.md)
  shown_by: not_built.devices
  sees:
    kubelet: {a pod with a resource claim: Running}
    nodeagent: {a pod with a resource claim: Pending UnsupportedFeature}

- id: not-built-pods
  case: Pods
  kubelet: has them
  nodeagent: 'pod certificates; the alpha fields `hostnameOverride`, `restartPolicyRules`, `fileKeyRef` and `stopSignal`, which are ignored while their gates are off'
  reason: Use the kubelet for pods that need them
  shown_by: not_built.pods
  sees:
    kubelet: {runs a pod with hostnameOverride: true}
    nodeagent: {runs a pod with hostnameOverride: false}

- id: not-built-images
  case: Images
  kubelet: has them
  nodeagent: '`imagePullCredentialsVerificationPolicy`'
  reason: 'Have pods pull with `imagePullPolicy: Always`'
  shown_by: not_built.images
  sees:
    kubelet: {AlwaysVerify lets a pod use a preloaded image: false}
    nodeagent: {AlwaysVerify lets a pod use a preloaded image: true}

- id: not-built-node
  case: Node
  kubelet: has them
  nodeagent: the iptables chains and `hairpinMode`; `kernelMemcgNotification`; `--maximum-dead-containers` and `--minimum-container-ttl-duration`; tracing; Windows
  reason: Use the kubelet if you need them
  shown_by: not_built.node
  sees:
    kubelet: {iptables chains: true}
    nodeagent: {iptables chains: false}

- id: not-built-routes
  case: Routes
  kubelet: has them
  nodeagent: 'queries of `/logs/` (`enableSystemLogQuery`), `/checkpoint/`, `/debug/`'
  reason: Read whole files from [`/logs/`](logs.md#the-nodes-logs), and the journal on the node; `nodeagent why` and `status` show the agent's state
  shown_by: not_built.routes
  sees:
    kubelet: {'/logs/?query=/absent&tailLines=x': 400, /debug/pprof/cmdline: 200}
    nodeagent: {'/logs/?query=/absent&tailLines=x': 200, /debug/pprof/cmdline: 404}
