- id: hostip-hostips-hostnetwork-pod
  case: '`hostIP`, `hostIPs` and a `hostNetwork` pod''s `podIP`, without a cluster'
  kubelet: leaves them out
  nodeagent: fills them in
  reason: not yet given
  not_run: not yet

- id: probes-hostnetwork-pod-without
  case: Probes of a `hostNetwork` pod without a cluster
  kubelet: go to loopback
  nodeagent: go to the node's address, and to loopback if that refuses
  reason: not yet given
  not_run: not yet

- id: node-address-changes-under
  case: The node's address changes under a `hostNetwork` pod
  kubelet: '`hostIP` follows, and `podIP` does not'
  nodeagent: both follow, and so do its probes
  reason: not yet given
  not_run: not yet

- id: under-onfailure-container-stopped
  case: Under `OnFailure`, a container is stopped for a liveness probe, a failed `postStart` hook or a dead sandbox, and exits with 0
  kubelet: 'may end the pod as `Succeeded`: at the third probe kill, the first failed hook, or if the pod has init containers'
  nodeagent: '[runs it again](pods.md#restarts-and-retries)'
  reason: not yet given
  not_run: not yet

- id: under-onfailure-never-container
  case: Under `OnFailure` or `Never`, a container's new image cannot be had
  kubelet: ends the pod as `Succeeded`
  nodeagent: waits for the image
  reason: not yet given
  not_run: not yet

- id: container-new-image-takes
  case: A container's new image takes long to pull
  kubelet: shows the old container running and ready
  nodeagent: shows it `waiting` after 10 s
  reason: not yet given
  not_run: not yet

- id: container-failed-liveness-probe
  case: A container that failed its liveness probe, or whose sandbox died
  kubelet: stays ready while it is stopped
  nodeagent: is unready at once
  reason: not yet given
  not_run: not yet

- id: crictl-rmp-f-crictl
  case: '`crictl rmp -f` or `crictl rm` during a back-off'
  kubelet: starts the container, and the next wait is long again
  nodeagent: starts it, and begins again at 10 s
  reason: not yet given
  not_run: not yet

- id: running-container-removed-from
  case: A running container is removed from the runtime
  kubelet: counts the restart before there is one, also under `Never`
  nodeagent: counts it when the next run starts
  reason: not yet given
  not_run: not yet

- id: runtime-listing-passes-16
  case: The runtime's listing passes 16 MiB
  kubelet: cannot list its pods
  nodeagent: '[lists them in parts](runtimes.md#listings-that-are-too-large)'
  reason: not yet given
  not_run: not yet

- id: crashloopbackoff-imagepullbackoff
  case: '`CrashLoopBackOff`, `ImagePullBackOff`'
  kubelet: shows them for part of the wait
  nodeagent: for all of it
  reason: not yet given
  not_run: not yet

- id: message-container-containercreating-podinitializing
  case: The message of a container in `ContainerCreating` or `PodInitializing`
  kubelet: none
  nodeagent: says what holds up the pod
  reason: not yet given
  not_run: not yet

- id: readiness-probe-yet-pass
  case: A readiness probe that has yet to pass
  kubelet: mostly waits for its period
  nodeagent: gets [early tries](pods.md#probes), whose failures do not count
  reason: not yet given
  not_run: not yet

- id: exec-probe-times-out
  case: An exec probe times out because the runtime hangs
  kubelet: counts a failure
  nodeagent: does not count it
  reason: not yet given
  not_run: not yet

- id: timed-out-exec-probe
  case: A timed-out exec probe whose child keeps its output open
  kubelet: fails after `runtimeRequestTimeout` more
  nodeagent: fails after 10 s more
  reason: not yet given
  not_run: not yet

- id: requests-spec-resources-leaves
  case: Requests that `spec.resources` leaves out
  kubelet: fills them in, in `/pods`
  nodeagent: uses the same values, and shows the field as written
  reason: not yet given
  not_run: not yet

- id: tcpsocket-hook
  case: A `tcpSocket` hook
  kubelet: fails the hook
  nodeagent: does nothing, and warns of the manifest
  reason: not yet given
  not_run: not yet

- id: after-http-hook
  case: After an HTTP hook
  kubelet: leaves the connection open
  nodeagent: closes it
  reason: not yet given
  not_run: not yet

- id: sandbox-dies-under-restartpolicy
  case: 'The sandbox dies under `restartPolicy: Never`'
  kubelet: gives no reason
  nodeagent: gives the reason `SandboxLost`
  reason: not yet given
  not_run: not yet

- id: after-own-restart
  case: After its own restart
  kubelet: probed pods turn unready for a moment, back-off starts again, and a sidecar's startup result may be lost
  nodeagent: '[keeps all three](pods.md#when-the-agent-stops)'
  reason: not yet given
  not_run: not yet

- id: one-container-status-call
  case: One container's status call hangs
  kubelet: the node may turn `NotReady`
  nodeagent: only that pod suffers
  reason: not yet given
  not_run: not yet

- id: container-exits-pod-been
  case: A container exits; a pod has been removed
  kubelet: no event
  nodeagent: '`Exited`; `Removed`. Only an exit that failed reaches the cluster'
  reason: not yet given
  not_run: not yet

- id: missingclusterdns
  case: '`MissingClusterDNS`'
  kubelet: a warning on each pod, again and again
  nodeagent: one event, on the node, which does not reach the cluster
  reason: not yet given
  not_run: not yet

- id: id-ranges-user-namespaces
  case: '[ID ranges](features.md#which-ids) for user namespaces'
  kubelet: asks `getsubids`, and ignores the files without it; refuses to start over a bad or small range
  nodeagent: reads `/etc/subuid` and `/etc/subgid`, and no NSS source; only the pods in question wait
  reason: not yet given
  not_run: not yet
