- id: signal-period
  case: Signals are read
  kubelet: every 10 s
  nodeagent: every 2 s
  reason: A disk or memory can run out within 10 s
  shown_by: eviction.signals
  sees:
    kubelet: {noticed within 7 s: false}
    nodeagent: {noticed within 7 s: true}

- id: evict-static-pods
  case: Static pods
  kubelet: are never evicted
  nodeagent: the same, unless `nodeagent.evictStaticPods` is set
  reason: A node without a cluster has no other pods to evict
  shown_by: eviction.static
  sees:
    kubelet: Running
    nodeagent: Failed

- id: reclaim-images
  case: Reclaiming images
  kubelet: removes every unused one
  nodeagent: removes only as many as are needed
  reason: The others need not be pulled again
  shown_by: eviction.images
  sees:
    kubelet: {'of 3 unused images, left': 0}
    nodeagent: {'of 3 unused images, left': 2}

- id: dead-containers
  case: Dead containers of a pod that is still running
  kubelet: stay, and do not count against it, so another pod is evicted
  nodeagent: go, largest first and with their logs, if finished pods and unused images are not enough; one that stays counts against its pod
  reason: No pod is evicted for space that nothing uses
  shown_by: eviction.dead_containers
  sees:
    kubelet: {evicted: other, the dead container stays: true}
    nodeagent: {evicted: null, the dead container stays: false}

- id: unmeasured-pod
  case: The runtime cannot measure a running pod, as behind a frozen shim
  kubelet: evicts no pod meanwhile
  nodeagent: goes on, and takes that pod [neither for empty nor for the culprit](eviction.md#what-cannot-be-measured)
  reason: One stuck container does not let another fill the disk
  shown_by: eviction.unmeasured
  sees:
    kubelet: {evicted: null}
    nodeagent: {evicted: hog}

- id: pid-ranking
  case: Ranking for PIDs
  kubelet: by processes
  nodeagent: by processes and threads, which is what the signal counts
  reason: The pod that has used up the PIDs is evicted, and not a bystander
  shown_by: eviction.pids
  sees:
    kubelet: {evicted: 10-processes}
    nodeagent: {evicted: 60-threads}

- id: after-reclaiming
  case: After reclaiming
  kubelet: evicts if any threshold is still met
  nodeagent: only if that one is
  reason: No pod is evicted for a shortage that is over, or within a soft threshold's grace period
  shown_by: eviction.after_reclaiming
  sees:
    kubelet: {evicted: web}
    nodeagent: {evicted: null}

- id: logs-on-another-disk
  case: Logs
  kubelet: count against nodefs wherever they are
  nodeagent: count only against the disk that they are on
  reason: Evicting a pod for logs on another disk frees nothing on this one
  shown_by: eviction.logs
  sees:
    kubelet: {evicted: talker}
    nodeagent: {evicted: writer}

- id: storage-limits
  case: Storage limits
  kubelet: misses a container's writable layer on a dedicated image disk, and sidecars' limits
  nodeagent: enforces both
  reason: A limit that the pod declares is meant to be enforced
  shown_by: eviction.storage_limits
  sees:
    kubelet: {evicted: [log]}
    nodeagent: {evicted: [layer, sidecar-log, log]}

- id: hard-during-soft
  case: A hard threshold during a soft eviction's grace period
  kubelet: waits for it
  nodeagent: ends that period at once
  reason: A hard threshold means that the node cannot wait
  shown_by: eviction.hard_during_soft
  sees:
    kubelet: {stopped within 40 s: false}
    nodeagent: {stopped within 40 s: true}

- id: evicted-exit-code
  case: An evicted container's exit code
  kubelet: 'may be lost: it is shown as 137 with `ContainerStatusUnknown`, at times after `ContainerCreating`, and with a restart that never happened. After an exit with 0 the pod may even end as `Succeeded`'
  nodeagent: is how it really ended
  reason: The status shows whether the container shut down cleanly
  shown_by: eviction.evicted_status.exit
  sees:
    kubelet: {any is unknown: true, all are 7: false}
    nodeagent: {any is unknown: false, all are 7: true}
  allows:
    - path: statuses/*-overfill/settled/containers/*/state
      kubelet: ContainerStatusUnknown
      nodeagent: terminated
    - {path: statuses/*-overfill/passing/containers/*/state, kubelet: ContainerCreating, nodeagent: ^null$}
    - {path: statuses/*-overfill/settled/phase, kubelet: Succeeded, nodeagent: Failed}
    - {path: statuses/*-overfill/settled/containers/*/restartCount, kubelet: '^[1-9]$', nodeagent: '^[0-8]$'}

- id: restart-under-pressure
  case: Its own restart under pressure
  kubelet: may refuse running pods, and stops them
  nodeagent: lets them run until they are evicted
  reason: An upgrade or a changed setting stops no pod
  shown_by: eviction.restart
  sees:
    kubelet: {refused: true, stopped: true}
    nodeagent: {refused: false, stopped: false}

- id: evicted-sidecar-initialized
  case: '`Initialized` of an evicted pod with a sidecar'
  kubelet: may turn False
  nodeagent: stays True
  reason: The pod had been initialized; the kubelet has only lost track of the sidecar
  shown_by: eviction.evicted_status.initialized
  sees:
    kubelet: {any is False: true}
    nodeagent: {any is False: false}

- id: eviction-message
  case: The messages of `Evicted` and `EvictionThresholdMet`
  kubelet: name the resource, the amounts and the containers over their requests
  nodeagent: go on to name the signal, the disk and why this pod
  reason: It only adds an explanation
  shown_by: eviction.message
  sees:
    kubelet: {message: 'The node was low on resource: ephemeral-storage. Threshold quantity: N, available: N. Container main was using N, request is N, has larger consumption of ephemeral-storage.', annotations: {offending_containers: main, offending_containers_usage: N, starved_resource: ephemeral-storage}, node: Attempting to reclaim ephemeral-storage}
    nodeagent: {message: 'The node was low on resource: ephemeral-storage. Threshold quantity: N, available: N. Container main was using N, request is N, has larger consumption of ephemeral-storage. imagefs.available on /var/lib/containerd fell below the hard threshold of N (N available, N needed). This pod has priority N and used N of that disk, having requested N B. No other pod may be evicted.', annotations: {offending_containers: main, offending_containers_usage: N, starved_resource: ephemeral-storage}, node: 'Attempting to reclaim ephemeral-storage: imagefs.available on /var/lib/containerd fell below the hard threshold of N'}

- id: storage-limit-message
  case: The message for a storage limit
  kubelet: names the limit
  nodeagent: goes on to give the usage
  reason: It only adds an explanation
  shown_by: eviction.limit_messages
  sees:
    kubelet: [Usage of EmptyDir volume "scratch" exceeds the limit "1Mi"., Pod ephemeral local storage usage exceeds the total limit of containers 1Mi., Container main exceeded its local ephemeral storage limit "1M".]
    nodeagent: [Usage of EmptyDir volume "scratch" exceeds the limit "1Mi". It holds N., Pod ephemeral local storage usage exceeds the total limit of containers 1Mi. It has N in writable layers and N in logs and volumes., Container main exceeded its local ephemeral storage limit "1M". It has N in its writable layer and N in logs.]
  allows:
    - path: statuses/*-overfill/*/message/added
      nodeagent: '^" ?It (has|holds) '

- id: split-image-ranking
  case: The image disk of a split layout is short, and no image is unused
  kubelet: counts no pod's images, so pods that free nothing may go first
  nodeagent: ranks pods by [the layers that nothing else keeps](eviction.md#disks)
  reason: Fewer pods are evicted for the same space
  not_run: only CRI-O reports a split, and no package has it
