- id: static-pod-uid
  case: A static pod's UID
  kubelet: a hash of the decoded pod
  nodeagent: '[another hash](manifests.md), so neither adopts the other''s static pods'
  reason: not yet given
  not_run: not yet

- id: backup-beside-manifest
  case: A backup beside the manifest
  kubelet: may run the backup
  nodeagent: runs the manifest, and reports the clash
  reason: not yet given
  not_run: not yet

- id: manifest-changes-goes
  case: A manifest changes or goes
  kubelet: acts at once
  nodeagent: lets it settle for 2 s; one that is put back sooner still [restarts its pod](manifests.md#restarting-a-pod), with a new `startTime`
  reason: not yet given
  not_run: not yet

- id: manifest-renamed-within-directory
  case: A manifest is renamed within its directory, or an editor saves the same content by way of a rename
  kubelet: replaces or restarts the pod
  nodeagent: leaves it alone
  reason: not yet given
  not_run: not yet

- id: manifest-turns-invalid
  case: A manifest turns invalid
  kubelet: stops the pod
  nodeagent: lets it run on
  reason: not yet given
  not_run: not yet

- id: manifest-directory-disk-seems
  case: The manifest directory's disk seems [unmounted](manifests.md#when-changes-take-effect)
  kubelet: stops its pods
  nodeagent: lets them run on
  reason: not yet given
  not_run: not yet

- id: static-pod-restartpolicy-onfailure
  case: 'A static pod with `restartPolicy: OnFailure` is put back at once, and exits with 0 when stopped'
  kubelet: stays `Completed`
  nodeagent: runs it anew
  reason: not yet given
  not_run: not yet

- id: static-pod-does-not
  case: A static pod does not fit, even by preemption
  kubelet: '`UnexpectedAdmissionError`'
  nodeagent: '`OutOfcpu` and the like'
  reason: not yet given
  not_run: not yet

- id: pod-room-held-one
  case: A pod's room is held by one that is stopping
  kubelet: may refuse it
  nodeagent: lets it wait
  reason: not yet given
  not_run: not yet

- id: another-sandbox-pod-name
  case: Another's sandbox has the pod's name
  kubelet: kills that sandbox
  nodeagent: the pod stays `Pending` as `NameTaken`
  reason: not yet given
  not_run: not yet

- id: volume-claim-feature-node
  case: A volume, claim or [feature](features.md) that the node lacks
  kubelet: 'leaves the pod `Pending`, or runs it without: containerd 1.6 ignores `hostUsers: false`'
  nodeagent: leaves it `Pending`, and adds the reason `UnsupportedFeature` and the remedy to its status
  reason: not yet given
  not_run: not yet

- id: activedeadlineseconds-such-pod
  case: '`activeDeadlineSeconds` of such a pod'
  kubelet: counts from `startTime`
  nodeagent: counts from the agent's last start, if that is later
  reason: not yet given
  not_run: not yet

- id: huge-pages-node-without
  case: Huge pages on a node without any
  kubelet: fails the pod as `OutOfhugepages-2Mi`, so a controller that names the node makes pods without end
  nodeagent: leaves it `Pending`
  reason: not yet given
  not_run: not yet

- id: seccomp-profile-type-newer
  case: A seccomp profile type newer than 1.34
  kubelet: runs the pod unconfined
  nodeagent: leaves it `Pending`
  reason: not yet given
  not_run: not yet

- id: runtimeclassname-without-cluster
  case: '`runtimeClassName` without a cluster'
  kubelet: crashes
  nodeagent: leaves the pod `Pending`
  reason: not yet given
  not_run: not yet

- id: extended-resource-administrator-patched
  case: An extended resource that an administrator has patched into the Node
  kubelet: counts it at admission
  nodeagent: leaves the counting to the scheduler
  reason: not yet given
  not_run: not yet

- id: apparmor-profile-node-without
  case: An AppArmor profile on a node without AppArmor
  kubelet: fails the pod, and the scheduler may send its successor to the same node
  nodeagent: the container waits with `CreateContainerConfigError`
  reason: not yet given
  not_run: not yet

- id: device-not-there-yet
  case: A [device](devices.md#admission) that is not there yet, or that a stopping pod holds
  kubelet: fails the pod, or, if it has not heard of the resource, runs it without
  nodeagent: a static pod waits; any pod waits for a stopping one
  reason: not yet given
  not_run: not yet

- id: grpc-authority-sent-socket
  case: The gRPC authority sent to a socket in `plugins_registry`
  kubelet: the escaped path, which Rust servers refuse
  nodeagent: '`localhost`'
  reason: not yet given
  not_run: not yet
