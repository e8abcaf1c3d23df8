- id: projected-volume-without-cluster
  case: A `projected` volume without a cluster
  kubelet: never starts the pod
  nodeagent: sets it up
  reason: not yet given
  not_run: not yet

- id: recursivereadonly-ifpossible-without-cluster
  case: '`recursiveReadOnly: IfPossible` without a cluster'
  kubelet: a plain read-only mount
  nodeagent: recursive where the runtime can
  reason: not yet given
  not_run: not yet

- id: edited-configmap-secret
  case: An edited ConfigMap or Secret
  kubelet: reaches the volume within a minute or so
  nodeagent: as soon as the watch brings it, whatever `configMapAndSecretChangeDetectionStrategy` says
  reason: not yet given
  not_run: not yet

- id: folder-mounted-subpath-from
  case: A folder mounted by `subPath` from a ConfigMap, Secret, downward API or projected volume
  kubelet: becomes empty at the next update
  nodeagent: keeps its files
  reason: not yet given
  not_run: not yet

- id: such-subpath-names-key
  case: Such a `subPath` names a key that is missing
  kubelet: makes a folder of that name in the volume, which hides the key for good
  nodeagent: mounts an empty folder; the key shows in the volume when it is added, and in the `subPath` at the next restart
  reason: not yet given
  not_run: not yet

- id: hostpath-subpath-log-folder
  case: A hostPath, `subPath` or log folder hangs
  kubelet: the pod waits without a word
  nodeagent: the pod [names the path](volumes.md#paths-that-hang)
  reason: not yet given
  not_run: not yet

- id: live-log-replaced-another
  case: A live log is replaced by another file
  kubelet: is not noticed
  nodeagent: has the runtime reopen it
  reason: not yet given
  not_run: not yet

- id: log-grows-fast
  case: A log that grows fast
  kubelet: is checked every `containerLogMonitorInterval`, and can pass its limit by far
  nodeagent: is [checked more often](logs.md#rotation)
  reason: not yet given
  not_run: not yet

- id: reading-log
  case: Reading a log
  kubelet: reads only the live file; a follower may stop at a rotation
  nodeagent: reads all the files that are kept, and follows across rotations
  reason: not yet given
  not_run: not yet
