- id: static-uid
  case: A static pod's UID
  kubelet: a hash of the decoded pod
  nodeagent: '[another hash](manifests.md), so neither adopts the other''s static pods'
  reason: it covers only what the manifest says, so an upgrade that brings new defaults restarts no pod
  shown_by: manifests.static_uid
  sees:
    kubelet: 4fa5a328a2de4b0ffd7a16833b4975a9
    nodeagent: b937de263e12b26b58ca8d3dab462860

- id: backup-manifest
  case: A backup beside the manifest
  kubelet: may run the backup
  nodeagent: runs the manifest, and reports the clash
  reason: a copy made before an edit does not replace the pod
  shown_by: manifests.backup
  sees:
    kubelet: {the backup takes its place: true}
    nodeagent: {the backup takes its place: false}

- id: brief-change
  case: A manifest changes or goes
  kubelet: acts at once
  nodeagent: lets it settle for 2 s; one that is put back sooner still [restarts its pod](manifests.md#restarting-a-pod), with a new `startTime`
  reason: a half-written file stops no pod
  shown_by: manifests.brief_change
  sees:
    kubelet: {stopped: true}
    nodeagent: {stopped: false}

- id: manifest-renamed
  case: A manifest is renamed within its directory, or an editor saves the same content by way of a rename
  kubelet: replaces or restarts the pod
  nodeagent: leaves it alone
  reason: a pod that has not changed is not stopped
  shown_by: manifests.renamed
  sees:
    kubelet: {stopped: true}
    nodeagent: {stopped: false}

- id: manifest-turns-invalid
  case: A manifest turns invalid
  kubelet: stops the pod
  nodeagent: lets it run on
  reason: a typo does not take down etcd or the API server
  shown_by: manifests.turns_invalid
  sees:
    kubelet: {stopped: true}
    nodeagent: {stopped: false}

- id: manifest-disk-unmounted
  case: The manifest directory's disk seems [unmounted](manifests.md#when-changes-take-effect)
  kubelet: stops its pods
  nodeagent: lets them run on
  reason: a share that is unavailable for a moment does not stop every static pod
  shown_by: manifests.disk_unmounted
  sees:
    kubelet: {stopped: true}
    nodeagent: {stopped: false}

- id: static-pod-put-back
  case: 'A static pod with `restartPolicy: OnFailure` is put back at once, and exits with 0 when stopped'
  kubelet: stays `Completed`
  nodeagent: runs it anew
  reason: moving a manifest out and back is how a static pod is restarted
  shown_by: manifests.put_back
  sees:
    kubelet: {runs anew: false}
    nodeagent: {runs anew: true}

- id: static-pod-too-large
  case: A static pod does not fit, even by preemption
  kubelet: '`UnexpectedAdmissionError`'
  nodeagent: '`OutOfcpu` and the like'
  reason: the reason names what is short, as it does for any other pod
  shown_by: manifests.static_pod_too_large
  sees:
    kubelet: {phase: Failed, reason: UnexpectedAdmissionError}
    nodeagent: {phase: Failed, reason: OutOfcpu}

- id: refusal-message
  case: The `message` of a refused pod
  kubelet: names the check that failed
  nodeagent: goes on to say what did not fit, and the remedy
  reason: the user learns what to change
  shown_by: pod_changes.refused.message
  sees:
    kubelet: {names the label: false}
    nodeagent: {names the label: true}
  allows:
    - {path: statuses/*/settled/message/added, when: &refused '"course":\[\["settled exists=True phase=Failed after=create"'}

- id: refused-pod-changed
  case: The spec of a refused pod is changed
  kubelet: gives it conditions, and shows containers that never existed as killed
  nodeagent: leaves its status as it is
  reason: the status tells of no exit that did not happen
  shown_by: pod_changes.refused.changed
  sees:
    kubelet: {exitCode: 137}
    nodeagent: {exitCode: null}
  allows:
    - {path: 'statuses/[1-9]-*/settled/containers/*/state', nodeagent: ^null$, when: *refused}
    - {path: 'statuses/[1-9]-*/settled/containers/*/restartCount', kubelet: ^0$, nodeagent: ^null$, when: *refused}

- id: room-of-a-stopping-pod
  case: The resources that a pod needs are still allocated to one that is stopping
  kubelet: may refuse it
  nodeagent: lets it wait
  reason: a pod does not fail for a shortage that is about to end
  shown_by: manifests.room_of_a_stopping_pod
  sees:
    kubelet: {phase: Failed, reason: NodePorts}
    nodeagent: {phase: Running, reason: null}

- id: name-taken
  case: Another's sandbox has the pod's name
  kubelet: kills that sandbox
  nodeagent: the pod stays `Pending` as `NameTaken`
  reason: nothing that another agent runs is stopped
  shown_by: manifests.anothers_sandbox
  sees:
    kubelet: {phase: Running, reason: null, the other is stopped: true}
    nodeagent: {phase: Pending, reason: NameTaken, the other is stopped: false}

- id: missing-feature
  case: A volume, claim or [feature](pods.md#unsupported-features) that the node lacks
  kubelet: 'leaves the pod `Pending`, or runs it without: containerd 1.6 ignores `hostUsers: false`'
  nodeagent: leaves it `Pending`, and adds the reason `UnsupportedFeature` and the remedy to its status
  reason: the status says what is missing, and no pod runs without what it asked for
  shown_by: manifests.missing_feature
  sees:
    kubelet: {phase: Pending, reason: null}
    nodeagent: {phase: Pending, reason: UnsupportedFeature}

- id: static-pod-level-resources-checked
  case: A static pod's `spec.resources` breaks the API's rules, as with a limit below a container's
  kubelet: runs it unchecked
  nodeagent: rejects the manifest, with the line
  reason: the API server would refuse its mirror pod, and the limits contradict each other
  shown_by: cgroups.unchecked_pod_resources
  sees:
    kubelet: {listed: true}
    nodeagent: {listed: false}

- id: huge-pages-set-aside
  case: The number of huge pages changes
  kubelet: goes by the old number until its next start
  nodeagent: capacity and admission follow within 20 s
  reason: new pages can be used without a restart, and no pod is promised pages that have gone
  shown_by: cgroups.more_huge_pages
  sees:
    kubelet: [8Mi, 8Mi]
    nodeagent: [8Mi, 16Mi]

- id: newer-seccomp-type
  case: A seccomp profile type newer than 1.34
  kubelet: runs the pod unconfined
  nodeagent: leaves it `Pending`
  reason: no pod runs with less confinement than it asked for
  not_run: only a newer API server would accept such a pod

- id: runtime-class-without-cluster
  case: '`runtimeClassName` without a cluster'
  kubelet: crashes
  nodeagent: leaves the pod `Pending`
  reason: one manifest does not take down the agent
  shown_by: manifests.runtime_class_without_cluster
  sees:
    kubelet: the agent exits
    nodeagent: {phase: Pending, reason: UnsupportedFeature}

- id: apparmor-missing
  case: An AppArmor profile on a node without AppArmor
  kubelet: fails the pod as `AppArmor`
  nodeagent: the container waits with `CreateContainerConfigError`
  reason: the scheduler does not know of AppArmor, and would send one successor after another to the same node
  shown_by: manifests.apparmor
  sees:
    kubelet: {phase: Failed, reason: AppArmor}
    nodeagent: {phase: Pending, reason: CreateContainerConfigError}

- id: device-not-there-yet
  case: A [device](devices.md#admission) that is not there yet, or that a stopping pod still has
  kubelet: fails the pod, or, if it has not heard of the resource, runs it without
  nodeagent: a static pod waits; any pod waits for a stopping one
  reason: a static pod that starts before its device plugin still gets its device
  shown_by: manifests.static_pod_without_its_device
  sees:
    kubelet: {phase: Running, reason: null}
    nodeagent: {phase: Pending, reason: WaitingForDevices}

- id: plugin-authority
  case: The gRPC authority sent to a socket in `plugins_registry`
  kubelet: the escaped path, which Rust servers refuse
  nodeagent: '`localhost`'
  reason: plugins written in Rust can register
  shown_by: manifests.plugin_authority
  sees:
    kubelet: '%2Fvar%2Flib%2Fkubelet%2Fplugins_registry%2Fp.sock'
    nodeagent: localhost

- id: url-down-at-start
  case: It restarts while `staticPodURL` gives no usable answer
  kubelet: leaves that URL's pods running, but unmanaged
  nodeagent: '[manages them](manifests.md#pods-from-a-url) as they last were'
  reason: an outage of that server does not end probes and restarts
  shown_by: manifests.url_down_at_start
  sees:
    kubelet: {in /pods: false, runs: true}
    nodeagent: {in /pods: true, runs: true}
