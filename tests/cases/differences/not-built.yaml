- id: not-built-storage
  case: Storage
  kubelet: has them
  nodeagent: CSI and the CSINode object; block, `ephemeral`, `gitRepo`, network and cloud volumes. A pod whose claim is bound to anything but a `hostPath` or `local` volume waits
  reason: not yet given
  not_run: not yet

- id: not-built-resources
  case: Resources
  kubelet: has them
  nodeagent: the CPU, memory and topology managers; huge pages, as capacity, requests or cgroup limits; `qosReserved` and memory QoS; limits on `systemReservedCgroup` and `kubeReservedCgroup`; moving daemons into `kubeletCgroups` and the like
  reason: not yet given
  not_run: not yet

- id: not-built-devices
  case: Devices
  kubelet: has them
  nodeagent: dynamic resource allocation; `allocatedResourcesStatus`; NUMA-aware choice
  reason: not yet given
  not_run: not yet

- id: not-built-pods
  case: Pods
  kubelet: has them
  nodeagent: '`staticPodURL`; pod certificates; the alpha fields `hostnameOverride`, `restartPolicyRules`, `fileKeyRef` and `stopSignal`, which are ignored while their gates are off'
  reason: not yet given
  not_run: not yet

- id: not-built-images
  case: Images
  kubelet: has them
  nodeagent: credential provider plugins; `imagePullCredentialsVerificationPolicy`
  reason: not yet given
  not_run: not yet

- id: not-built-node
  case: Node
  kubelet: has them
  nodeagent: graceful shutdown; cloud providers; the iptables chains and `hairpinMode`; `kernelMemcgNotification`; `--lock-file`; `--maximum-dead-containers` and `--minimum-container-ttl-duration`; tracing; Windows
  reason: not yet given
  not_run: not yet

- id: not-built-routes
  case: Routes
  kubelet: has them
  nodeagent: '`/logs/`, `/checkpoint/`, `/debug/`'
  reason: not yet given
  not_run: not yet
