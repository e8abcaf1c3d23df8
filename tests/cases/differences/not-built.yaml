- id: not-built-selinux
  case: Storage
  kubelet: has them
  nodeagent: mounting a volume with an SELinux context (gates `SELinuxMountReadWriteOncePod` and `SELinuxMount`)
  reason: It saves the time of relabelling a large volume. The runtime relabels the files instead, as with `seLinuxChangePolicy` set to `Recursive`
  remedy: For a volume that cannot be relabelled, put `context=` in its `mountOptions`
  not_run: it needs a machine with SELinux

- id: not-built-hardware-volumes
  case: Storage
  kubelet: has them
  nodeagent: volumes of the type `fc`; the translation of in-tree cloud volumes, such as `awsElasticBlockStore`, to CSI
  reason: They need a Fibre Channel adapter, or a cloud's disk that is older than its CSI driver
  remedy: Use the storage's [CSI driver](csi.md), with a `csi` volume
  shown_by: not_built.storage.fc
  sees:
    kubelet: tries to attach it
    nodeagent: UnsupportedFeature

- id: not-built-deprecated-volumes
  case: Storage
  kubelet: has them
  nodeagent: volumes of the types `gitRepo` and `flexVolume`
  reason: Both are deprecated, and the kubelet too refuses `gitRepo` unless a gate allows it
  remedy: Clone in an init container; use a [CSI driver](csi.md)
  shown_by: not_built.storage.gitRepo
  sees:
    kubelet: 'FailedMount, as the plugin is disabled'
    nodeagent: UnsupportedFeature

- id: not-built-system-cgroups
  case: Node
  kubelet: has them
  nodeagent: moving the machine's other processes into `systemCgroups`, which is only measured
  reason: systemd already keeps each service in a cgroup, and nodeagent moves no process that is not its own
  remedy: Name `/system.slice`
  not_run: the kubelet would move processes from outside the lab

- id: not-built-idle-settings
  case: Node
  kubelet: checks them, and nothing more
  nodeagent: '`hairpinMode`, `iptablesMasqueradeBit`, `iptablesDropBit`'
  reason: The kubelet does not act on them either
  remedy: Set `hairpinMode` in the CNI plugin's configuration, and the masquerade bit in kube-proxy's
  shown_by: not_built.node.hairpinMode
  sees:
    kubelet: {warns that it has no effect: false}
    nodeagent: {warns that it has no effect: true}

- id: not-built-tuning
  case: Node
  kubelet: has them
  nodeagent: '`kernelMemcgNotification`, `protectKernelDefaults`, `containerLogMaxWorkers`, `configMapAndSecretChangeDetectionStrategy`, `contentType`, `--housekeeping-interval`'
  reason: They tune how the kubelet works inside. nodeagent reads memory every 2 s, changes no kernel setting, rotates logs without a queue of workers, always watches, speaks JSON, and samples when asked
  remedy: Nothing. `doctor` names harmful kernel settings
  shown_by: not_built.node.kernelMemcgNotification
  sees:
    kubelet: {warns that it has no effect: false}
    nodeagent: {warns that it has no effect: true}

- id: not-built-deprecated-flags
  case: Node
  kubelet: has them
  nodeagent: '`--maximum-dead-containers`, `--minimum-container-ttl-duration`, `--experimental-allocatable-ignore-eviction`, `--experimental-mounter-path`, and cAdvisor''s flags, such as `--containerd` and `--storage-driver-*`'
  reason: The kubelet has deprecated them, and no configuration file can hold them
  remedy: Use `--maximum-dead-containers-per-container` and [eviction](eviction.md)
  shown_by: not_built.node.--maximum-dead-containers
  sees:
    kubelet: {warns that it has no effect: false}
    nodeagent: {warns that it has no effect: true}

- id: not-built-tracing
  case: Node
  kubelet: has them
  nodeagent: '`tracing`, `showHiddenMetricsForVersion`, and under `logging`: `vmodule`, `flushFrequency` and `options`'
  reason: They show or buffer the kubelet's own spans, retired metrics and Go source files
  remedy: Use `nodeagent why` and `events`, and `logging.verbosity`. To try a tracing backend, use the kubelet
  shown_by: not_built.node.tracing
  sees:
    kubelet: {calls the collector: true}
    nodeagent: {calls the collector: false}

- id: not-built-windows
  case: Node
  kubelet: has them
  nodeagent: Windows
  reason: It is not Linux
  remedy: Use the kubelet
  not_run: it needs Windows

- id: not-built-routes
  case: Routes
  kubelet: has them
  nodeagent: '`/debug/`, with `enableProfilingHandler`, `enableContentionProfiling` and `enableDebugFlagsHandler`; the alpha pages `/statusz` and `/flagz`'
  reason: They profile a Go program, or do what a reload, `status` and `/configz` do
  remedy: Profile with py-spy. To change `logging.verbosity`, [reload](configuration.md#reloading)
  shown_by: not_built.routes
  sees:
    kubelet: {/debug/pprof/cmdline: 200}
    nodeagent: {/debug/pprof/cmdline: 404}
