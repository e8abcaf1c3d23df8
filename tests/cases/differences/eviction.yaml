- id: signals-read
  case: Signals are read
  kubelet: every 10 s
  nodeagent: every 2 s
  reason: not yet given
  not_run: not yet

- id: static-pods
  case: Static pods
  kubelet: are never evicted
  nodeagent: the same, unless `nodeagent.evictStaticPods` is set
  reason: not yet given
  not_run: not yet

- id: reclaiming-images
  case: Reclaiming images
  kubelet: removes every unused one
  nodeagent: removes only as many as are needed
  reason: not yet given
  not_run: not yet

- id: dead-containers-pod-goes
  case: Dead containers of a pod that goes on
  kubelet: stay, and do not count against it, so another pod is evicted
  nodeagent: go, largest first and with their logs, if finished pods and unused images are not enough; one that stays counts against its pod
  reason: not yet given
  not_run: not yet

- id: running-pod-whose-usage
  case: A running pod whose usage cannot be measured
  kubelet: goes first
  nodeagent: is [not taken for empty, nor for the culprit](eviction.md#what-cannot-be-measured)
  reason: not yet given
  not_run: not yet

- id: ranking-pids
  case: Ranking for PIDs
  kubelet: by processes
  nodeagent: by processes and threads, which is what the signal counts
  reason: not yet given
  not_run: not yet

- id: after-reclaiming
  case: After reclaiming
  kubelet: evicts if any threshold is still met
  nodeagent: only if that one is
  reason: not yet given
  not_run: not yet

- id: logs
  case: Logs
  kubelet: count against nodefs wherever they are
  nodeagent: count only against the disk that they are on
  reason: not yet given
  not_run: not yet

- id: storage-limits
  case: Storage limits
  kubelet: misses a container's writable layer on a dedicated image disk, and sidecars' limits
  nodeagent: enforces both
  reason: not yet given
  not_run: not yet

- id: hard-threshold-during-soft
  case: A hard threshold during a soft eviction's grace period
  kubelet: waits for it
  nodeagent: ends that period at once
  reason: not yet given
  not_run: not yet

- id: evicted-container-exit-code
  case: An evicted container's exit code
  kubelet: may be lost, and shown as 137 with `ContainerStatusUnknown`
  nodeagent: is how it really ended
  reason: not yet given
  not_run: not yet

- id: own-restart-under-pressure
  case: Its own restart under pressure
  kubelet: may refuse running pods
  nodeagent: lets them run until they are evicted
  reason: not yet given
  not_run: not yet

- id: evicted-pod-conditions
  case: An evicted pod's conditions
  kubelet: with a sidecar, `Initialized` turns False
  nodeagent: it stays True; `DisruptionTarget` comes last
  reason: not yet given
  not_run: not yet

- id: message
  case: The message
  kubelet: names only the resource
  nodeagent: names the signal, the disk, the threshold and why this pod
  reason: not yet given
  not_run: not yet

- id: event
  case: The event
  kubelet: has `offending_containers` annotations
  nodeagent: has none; the message gives the pod's usage and request
  reason: not yet given
  not_run: not yet
