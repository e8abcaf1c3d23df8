- id: not-built-storage
  case: Storage
  kubelet: has them
  nodeagent: CSI and the CSINode object; block, `ephemeral`, `gitRepo`, network and cloud volumes. A pod whose claim is bound to anything but a `hostPath` or `local` volume waits
  reason: Mount the storage on the node, and use a `hostPath` or `local` volume
  shown_by: not_built.storage
  sees:
    kubelet: {CSINode: true}
    nodeagent: {CSINode: false}

- id: not-built-resources
  case: Resources
  kubelet: has them
  nodeagent: the CPU, memory and topology managers; huge pages, as capacity, requests or cgroup limits; `qosReserved` and memory QoS; limits on `systemReservedCgroup` and `kubeReservedCgroup`; moving daemons into `kubeletCgroups` and the like
  reason: Use the kubelet for pods that need pinned cores or huge pages
  shown_by: not_built.resources
  sees:
    kubelet: {a Guaranteed pod has a core of its own: true, huge pages in capacity: true}
    nodeagent: {a Guaranteed pod has a core of its own: false, huge pages in capacity: false}
  allows:
    - path: node/*/status/*/hugepages-*
      nodeagent: ^null$
    - path: containers/*/request/linux/resources/hugepage_limits
      nodeagent: ^null$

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
  nodeagent: '`staticPodURL`; pod certificates; the alpha fields `hostnameOverride`, `restartPolicyRules`, `fileKeyRef` and `stopSignal`, which are ignored while their gates are off'
  reason: Fetch the manifests into `staticPodPath`
  shown_by: not_built.pods
  sees:
    kubelet: {runs the pod of staticPodURL: true}
    nodeagent: {runs the pod of staticPodURL: false}

- id: not-built-images
  case: Images
  kubelet: has them
  nodeagent: credential provider plugins; `imagePullCredentialsVerificationPolicy`
  reason: Use pull secrets, or the [node's credentials](images.md#credentials)
  shown_by: not_built.images
  sees:
    kubelet: {runs the credential provider: true}
    nodeagent: {runs the credential provider: false}

- id: not-built-node
  case: Node
  kubelet: has them
  nodeagent: graceful shutdown; cloud providers; the iptables chains and `hairpinMode`; `kernelMemcgNotification`; `--lock-file`; `--maximum-dead-containers` and `--minimum-container-ttl-duration`; tracing; Windows
  reason: Drain the node before a shutdown; use the kubelet if you need the rest
  shown_by: not_built.node
  sees:
    kubelet: {iptables chains: true, lock file: true}
    nodeagent: {iptables chains: false, lock file: false}

- id: not-built-routes
  case: Routes
  kubelet: has them
  nodeagent: '`/logs/`, `/checkpoint/`, `/debug/`'
  reason: Read the node's logs on the node; `nodeagent why` and `status` show the agent's state
  shown_by: not_built.routes
  sees:
    kubelet: {/logs/: 200, /debug/pprof/cmdline: 200}
    nodeagent: {/logs/: 404, /debug/pprof/cmdline: 404}
