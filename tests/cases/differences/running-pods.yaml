- id: addresses-without-cluster
  case: '`hostIP`, `hostIPs` and a `hostNetwork` pod''s `podIP`, without a cluster'
  kubelet: leaves them out
  nodeagent: fills them in
  reason: a pod can learn the node's address from the downward API
  shown_by: running_pods.addresses_without_cluster
  sees:
    kubelet: {hostIP: null, podIP: null}
    nodeagent: {hostIP: 10.250.0.2, podIP: 10.250.0.2}

- id: host-probe-without-cluster
  case: Probes of a `hostNetwork` pod without a cluster
  kubelet: go to loopback
  nodeagent: go to the node's address, and to loopback if that refuses
  reason: a manifest whose server listens on the node's address works alone as it does in a cluster
  shown_by: running_pods.host_probe_without_cluster
  sees:
    kubelet: {ready: false}
    nodeagent: {ready: true}

- id: address-changes
  case: The node's address changes under a `hostNetwork` pod
  kubelet: '`hostIP` follows, and `podIP` does not'
  nodeagent: both follow, and so do its probes
  reason: Services and probes reach the pod at an address that exists
  shown_by: running_pods.address_changes
  sees:
    kubelet: {podIP: 10.251.0.5, ready: false}
    nodeagent: {podIP: 10.251.0.77, ready: true}

- id: stopped-under-on-failure
  case: Under `OnFailure`, a container is stopped for a liveness probe, a failed `postStart` hook or a dead sandbox, and exits with 0
  kubelet: 'may end the pod as `Succeeded`: when it backs off after a probe, at the first failed hook, or if the pod has init containers'
  nodeagent: '[runs it again](pods.md#restarts-and-retries)'
  reason: a Job is not counted as done when its work was cut short
  shown_by: running_pods.stopped_under_on_failure
  sees:
    kubelet: {hook: Succeeded, sandbox: Succeeded, probe: Succeeded}
    nodeagent: {hook: runs again, sandbox: runs again, probe: runs again}
  allows:
    - {path: statuses/*-kill_sandbox/settled/phase, kubelet: Succeeded, when: &cut-short '^(?=.*"restartPolicy":"OnFailure")(?=.*"initContainers":\[\{)'}
    - {path: statuses/*-kill_sandbox/settled/containers/*/state, kubelet: terminated, nodeagent: running, when: *cut-short}
    - {path: statuses/*-kill_sandbox/settled/containers/*/restartCount, when: *cut-short}
    - {path: cgroup/burstable/cpu.*, outliving: true}
    - {path: routes/cadvisor/burstable/container_spec_cpu_shares, outliving: true}

- id: new-image-cannot-be-had
  case: Under `OnFailure` or `Never`, a container's new image cannot be pulled
  kubelet: ends the pod as `Succeeded`
  nodeagent: waits for the image
  reason: a Job is not counted as done when its work was cut short
  shown_by: running_pods.new_image_cannot_be_had
  sees:
    kubelet: Succeeded
    nodeagent: Running
  allows:
    - {path: statuses/*-image/settled/phase, kubelet: Succeeded|Failed, nodeagent: Running, when: &no-image '"restartPolicy":"(Never|OnFailure)".*"course":.*state=waiting'}
    - {path: statuses/*-image/settled/containers/*/state, kubelet: terminated, nodeagent: Err, when: *no-image}

- id: long-sync
  case: A pull, a hook or a stop takes long
  kubelet: changes no container's state until it is over, so one that has ended stays running and ready
  nodeagent: '[shows what has happened](pods.md#status) after 30 s, and a crash of another container at once'
  reason: no traffic goes to a container that has gone
  shown_by: running_pods.long_sync
  sees:
    kubelet: {ended container: running, ready: true}
    nodeagent: {ended container: terminated, ready: false}

- id: back-off-ended-by-hand
  case: '`crictl rm` during a back-off'
  kubelet: starts the container, and the next wait is as long as the last
  nodeagent: starts it, and begins again at 10 s
  reason: whoever has fixed the cause need not wait minutes for each further try
  shown_by: running_pods.back_off_ended_by_hand
  sees:
    kubelet: back-off 20s
    nodeagent: back-off 10s

- id: running-container-removed
  case: A running container is removed from the runtime
  kubelet: counts the restart before there is one, also under `Never`
  nodeagent: counts it when the next run starts
  reason: '`restartCount` is the number of restarts'
  shown_by: running_pods.running_container_removed
  sees:
    kubelet: {phase: Failed, restartCount: 1}
    nodeagent: {phase: Failed, restartCount: 0}

- id: large-listing
  case: The runtime's listing passes 16 MiB
  kubelet: cannot list its pods, and starts none
  nodeagent: '[lists them in parts](runtimes.md#listings-that-are-too-large)'
  reason: a few pods with large annotations do not take the node down
  shown_by: running_pods.large_listing
  sees:
    kubelet: {a new pod starts: false}
    nodeagent: {a new pod starts: true}

- id: back-off-shown
  case: '`CrashLoopBackOff`, `ImagePullBackOff`'
  kubelet: shows them from its next sync, 10 s or more after the failure; never for a sidecar that exits with 0
  nodeagent: shows them 2 s after the failure, or at once if it has stopped the container itself
  reason: the status says sooner why the container is not running
  shown_by: running_pods.back_off_shown
  sees:
    kubelet: {within 9 s of the exit: false}
    nodeagent: {within 9 s of the exit: true}
  allows:
    - {path: routes/containerLogs/*, kubelet: image can't be pulled, nodeagent: trying and failing to pull}
    - {path: statuses/*-kill_sandbox/together/containers/*/state+containers/*/state, nodeagent: '(?=.*terminated)(?=.*CrashLoopBackOff)'}
    - {path: statuses/*-kill_sandbox/passing/containers/*/state, kubelet: '^"terminated', when: '"initContainers":\[\{.*"course":.*restartCount=[2-9]'}

- id: earlier-runs
  case: '`lastState` of a container that has ended again'
  kubelet: drops it once the earlier container has been removed
  nodeagent: keeps it
  reason: the status still says why the earlier run failed
  shown_by: running_pods.earlier_runs
  sees:
    kubelet: {has a lastState: false}
    nodeagent: {has a lastState: true}
  allows:
    - {path: statuses/*/settled/containers/*/lastState, kubelet: '^null$', nodeagent: '^"terminated', when: &restarted '"course":.*restartCount=[1-9]'}
    - {path: statuses/*/order/containers/*/lastState, kubelet: ',null\]$', when: *restarted}
    - {path: statuses/*/together/containers/*/lastState+*/state, kubelet: '^\[null,"terminated', when: *restarted}
    - {path: statuses/*/together/containers/*/lastState+*/state, nodeagent: '^\["terminated[^"]*","terminated', when: *restarted}
    - {path: statuses/*/passing/containers/*/lastState, kubelet: absent, when: *restarted}
    - {path: 'routes/containerLogs/*previous=true', kubelet: 400 previous terminated, nodeagent: 404 the log of .* has been removed}

- id: sidecar-in-new-sandbox
  case: Init containers and sidecars in a new sandbox
  kubelet: lose their `lastState` and earlier logs; a sidecar's end may be shown as 137, and the `restartCount` of a sidecar or of a second init container falls back to 0
  nodeagent: keep all that
  reason: the restart is not hidden
  shown_by: running_pods.sidecar_in_new_sandbox
  sees:
    kubelet: {restartCounts: [1, 0, 0], has a lastState: false}
    nodeagent: {restartCounts: [1, 1, 1], has a lastState: true}
  allows:
    - {path: 'statuses/*-kill_sandbox/*/init-?/lastState*'}
    - {path: 'statuses/*-kill_sandbox/*/init-?/restartCount*', when: '"initContainers":.*("restartPolicy":"Always"|"init-1")'}
    - {path: 'layout/logs/./init-?/*.log', kubelet: ^null$, when: kill_sandbox}
    - {path: 'layout/links/*_init-?-*', kubelet: ^null$, when: kill_sandbox}
    - {path: 'routes/containerLogs/init-?/?previous=true', kubelet: 400 previous terminated, when: kill_sandbox}

- id: waiting-message
  case: The message of a container that waits
  kubelet: none in `ContainerCreating` and `PodInitializing`
  nodeagent: says what holds up the pod; where the kubelet has a message, the remedy may follow it
  reason: '`kubectl get pod -o yaml` gives the cause after its events have expired'
  shown_by: running_pods.waiting_message
  sees:
    kubelet: {reason: ContainerCreating, names the ConfigMap: false}
    nodeagent: {reason: ContainerCreating, names the ConfigMap: true}
  allows:
    - {path: statuses/*/settled/containers/*/state/message, kubelet: '^null$', nodeagent: '^"(cannot set up volume|volume .* waits for|failed to construct FQDN|Failed to create pod sandbox)'}
    - {path: statuses/*/state/message/added}
    - {path: 'statuses/*/while/*=waiting:*/message/added'}
    - {path: 'statuses/*/while/*=waiting:ContainerCreating/message', kubelet: '^null$'}
    - {path: 'statuses/*/while/*=waiting:PodInitializing/message', kubelet: '^null$'}

- id: hook-failure-message
  case: The message of a container in `PostStartHookError`
  kubelet: quotes the hook's error in Go's words
  nodeagent: begins alike, and words the error as in its own events
  reason: one failure reads the same in the status and in `nodeagent why`
  shown_by: running_pods.hook_failure_message
  sees:
    kubelet: "Exec lifecycle hook ([sh -c echo no; exit 3]) for Container \"main\" in Pod \"unhooked_default(UID)\" failed - error: command 'sh -c echo no; exit 3' exited with 3: , message: \"no\\n\""
    nodeagent: 'Exec lifecycle hook ([sh -c echo no; exit 3]) for Container "main" in Pod "unhooked_default(UID)" failed - error: command [''sh'', ''-c'', ''echo no; exit 3''] exited with 3: no'
  allows:
    - {path: statuses/*/message, kubelet: '^"\w+ lifecycle hook', nodeagent: '^"\w+ lifecycle hook'}

- id: early-readiness
  case: The first tries of a probe
  kubelet: mostly wait for a tick of its period, counted from the pod's arrival
  nodeagent: are counted from the container's start, and a readiness probe gets [early ones](probes.md) whose failures do not count. So containers may turn ready in another order
  reason: a server that needs 50 ms to listen is not unready for a whole period
  shown_by: running_pods.early_readiness
  sees:
    kubelet: {ready at once: false}
    nodeagent: {ready at once: true}
  allows:
    - {path: statuses/*/while/conditions/*Ready=False/message, kubelet: &unready '^(null|"containers with unready status)', nodeagent: *unready, when: &two-probes '(readiness|startup)Probe.*(readiness|startup)Probe'}
    - {path: statuses/*/together/conditions/Ready+containers/*/ready, when: *two-probes}
    - {path: statuses/0-create/together/conditions/*Ready+phase, nodeagent: '^\["False","Running"', when: '"initContainers":.*startupProbe.*"happenings"'}
    - {path: statuses/*/together/containers/*+containers/*/state, kubelet: '^\[false,"running"\]', container: &a-probe '(readiness|startup)Probe'}
    - {path: statuses/0-create/together/conditions/*Ready+*, kubelet: '^\["False",(true|"Running")', when: *a-probe}

- id: shim-hangs
  case: An exec probe times out because the runtime hangs
  kubelet: counts a failure
  nodeagent: does not count it
  reason: a healthy container is not taken out of service, or killed, for the runtime's fault
  shown_by: running_pods.shim_hangs
  sees:
    kubelet: {stays ready: false}
    nodeagent: {stays ready: true}

- id: probe-leaves-a-child
  case: A timed-out exec probe whose child keeps its output open
  kubelet: fails after `runtimeRequestTimeout` more
  nodeagent: fails after 10 s more
  reason: a hung container is noticed two minutes sooner
  shown_by: running_pods.probe_leaves_a_child
  sees:
    kubelet: {fails within a minute: false}
    nodeagent: {fails within a minute: true}

- id: pod-level-requests
  case: Requests that a static pod's `spec.resources` leaves out
  kubelet: fills them in, in `/pods`
  nodeagent: uses the same values, and shows the field as written
  reason: '`/pods` shows what the manifest says'
  shown_by: running_pods.pod_level_requests
  sees:
    kubelet: {limits: {memory: 64Mi}, requests: {memory: 64Mi}}
    nodeagent: {limits: {memory: 64Mi}}

- id: connection-after-hook
  case: After an HTTP hook
  kubelet: leaves the connection open
  nodeagent: closes it
  reason: a server that takes one connection at a time is not blocked
  shown_by: running_pods.connection_after_hook
  sees:
    kubelet: {closed: false}
    nodeagent: {closed: true}

- id: sandbox-lost-under-never
  case: 'The sandbox dies under `restartPolicy: Never`, before the init containers are through'
  kubelet: leaves the pod `Pending` for ever, unless one exits with an error
  nodeagent: fails the pod
  reason: its Job goes on with another pod
  shown_by: running_pods.sandbox_lost_under_never
  sees:
    kubelet: Pending
    nodeagent: Failed

- id: sandbox-made-late
  case: A `RunPodSandbox` call that timed out succeeds late, when the pod runs in a newer sandbox
  kubelet: stops the pod's containers, and both sandboxes
  nodeagent: removes the empty sandbox
  reason: a slow runtime stops no healthy container
  shown_by: running_pods.sandbox_made_late
  sees:
    kubelet: {the container runs on: false}
    nodeagent: {the container runs on: true}

- id: agent-restarts
  case: After its own restart
  kubelet: probed pods turn unready for a moment, back-off starts again, and finished pods lose their `podIP`
  nodeagent: '[changes no status](pods.md#when-the-agent-stops), and keeps the back-off'
  reason: an upgrade takes no pod out of service
  shown_by: running_pods.agent_restarts
  sees:
    kubelet: {stays ready: false, next wait: back-off 10s, a finished pod keeps its podIP: false}
    nodeagent: {stays ready: true, next wait: back-off 40s, a finished pod keeps its podIP: true}
  allows:
    - {path: routes/probes/*/Startup/*, nodeagent: ^null$, when: restart_agent}
    - {path: statuses/*-restart_agent/passing/*, nodeagent: '^null$'}
    - {path: statuses/*-restart_agent/while/*, nodeagent: '^null$'}
    - {path: statuses/*-restart_agent/order/*, nodeagent: '^null$'}
    - {path: statuses/*-restart_agent/together/*, nodeagent: '^null$'}
    - {path: statuses/*-restart_agent/settled/podIP, kubelet: '^null$'}
    - {path: 'statuses/[2-9]-*/passing/containers/*/state', nodeagent: CrashLoopBackOff, when: &second-end '"course":.*containers/([^/ ]+)/restartCount=[1-9][^"]*after=restart_agent.*containers/\1/restartCount=[2-9]'}
    - {path: events/Warning/BackOff/*, nodeagent: Back-off restarting, when: *second-end}

- id: exits-close-together
  case: Containers of one pod end within a second of each other
  kubelet: mostly shows that in one status, since it relists once a second
  nodeagent: may show one end after the other
  reason: each exit is acted on at once
  shown_by: pod_changes.exits_close_together
  sees:
    kubelet: {always shown apart: false}
    nodeagent: {always shown apart: true}
  allows:
    - {path: statuses/*/together/containers/*/state+containers/*/state, nodeagent: '(?=.*terminated)(?=.*running)', when: 'targetContainerName|kill_sandbox'}

- id: brief-run
  case: An init container, or a Job's last one, ends within half a second
  kubelet: shows it as running if one of its relists falls into the run, as they do on a busy node
  nodeagent: mostly shows only its end
  reason: a status that is outdated when it arrives costs the API server a write
  shown_by: pod_changes.brief_run
  sees:
    kubelet: {any is shown running: true}
    nodeagent: {any is shown running: false}
  allows:
    - {path: 'statuses/*/passing/containers/init-?/state', kubelet: '^"running"$', when: &brief '"initContainers":.*\\nexit \d+"\].*"happenings"'}
    - {path: 'statuses/*/passing/containers/init-?/started', kubelet: ^true$, when: *brief}

- id: probes-after-exit
  case: The probes of a container that has ended, or is being replaced
  kubelet: go on until its next status, and their failures are posted as `Unhealthy`; so it may be shown unready before it is shown ended
  nodeagent: end with the run
  reason: no warning blames a probe for an end that has another cause
  shown_by: pod_changes.probes_after_exit
  sees:
    kubelet: {Unhealthy: true}
    nodeagent: {Unhealthy: false}
  allows:
    - {path: events/Warning/Unhealthy/*, kubelet: 'connection refused|connection reset|EOF|failed to exec in container', when: &ended '"course":.*(restartCount=[1-9]|state=(terminated|crashing)|exists=False)'}
    - {path: events/Warning/Unhealthy/*, kubelet: 'deadline exceeded|i/o timeout|no route to host', when: kill_sandbox}
    - {path: 'statuses/[1-9]-*/together/containers/*/ready+containers/*/state', kubelet: 'false,"running"', when: &stopping 'readinessProbe.*"kind":"(delete|evict|kill_sandbox)"'}
    - {path: 'statuses/[1-9]-*/together/conditions/*Ready+*', kubelet: '^\["False",(true|"Running")', when: *stopping}

- id: runtime-outage
  case: The runtime is down for a moment
  kubelet: posts each call that fails as an event of its pod, and may show a container that waits as `ImageInspectError`
  nodeagent: leaves pods' statuses alone, and posts one `RuntimeProblem` about the node
  reason: a pod goes on saying what is wrong with it, and the outage is not blamed on its image or probe
  shown_by: pod_changes.runtime_outage
  sees:
    kubelet: {pod: true, node: false}
    nodeagent: {pod: false, node: true}
  allows:
    - {path: events/Warning/*, kubelet: 'code = Unavailable|Error: ImageInspectError', when: restart_runtime}
    - {path: statuses/*-restart_runtime/*, kubelet: ImageInspectError}

- id: changes-while-a-volume-waits
  case: A pod that waits for a volume is changed, as by `activeDeadlineSeconds` or `kubectl debug`
  kubelet: takes note when the wait times out, up to two minutes later
  nodeagent: takes note at once
  reason: a deadline is kept
  shown_by: pod_changes.changes_while_a_volume_waits
  sees:
    kubelet: {fails within 30 s: false}
    nodeagent: {fails within 30 s: true}
  allows:
    - {path: statuses/*/outcome, kubelet: "still awaited: the (spec to be observed|pod's deadline)", nodeagent: settled, when: '"flawed"'}
    - {path: events/Warning/FailedMount/*, kubelet: not registered, when: '"flawed"'}

- id: infeasible-resize
  case: A resize that the node can never hold
  kubelet: refuses it, and adds the refused CPU request to the shares of all Burstable pods
  nodeagent: refuses it, with the remedy after the kubelet's words, and counts what the pod has
  reason: one refused request does not let Burstable pods crowd out Guaranteed ones
  shown_by: pod_changes.infeasible_resize
  sees:
    kubelet: {at their highest: true}
    nodeagent: {at their highest: false}
  allows:
    - {path: cgroup/burstable/cpu.*, kubelet: '^"(262144|10000)"$'}
    - {path: routes/cadvisor/burstable/container_spec_cpu_shares, kubelet: '^"262144"$'}
    - {path: statuses/*/conditions/PodResizePending*/message/added}

- id: shares-of-finished-pod
  case: The CPU shares of all Burstable pods, when one has ended
  kubelet: count it for up to a minute more
  nodeagent: fall at once
  reason: the shares are always those of the pods that run, with no periodic update
  shown_by: pod_changes.shares_of_finished_pod
  sees:
    kubelet: {given up within 5 s: false}
    nodeagent: {given up within 5 s: true}
  allows:
    - {path: cgroup/burstable/cpu.*, lower: true, adds_up: true}
    - {path: routes/cadvisor/burstable/container_spec_cpu_shares, lower: true}

- id: resize-without-quota
  case: 'A CPU limit is resized under `cpuCFSQuota: false`'
  kubelet: goes on showing the old limit in the status
  nodeagent: shows the new one
  reason: whoever waits for the status to match the spec does not wait for ever
  shown_by: pod_changes.resize_without_quota
  sees:
    kubelet: 250m
    nodeagent: 500m
  allows:
    - {path: statuses/*-resize/outcome, kubelet: 'still awaited: an answer', nodeagent: settled, when: '"cpuCFSQuota":false'}
    - {path: statuses/*-resize/settled/containers/*/resources, kubelet: '"limits":\{"cpu"', when: '"cpuCFSQuota":false'}

- id: memory-lowered-at-once
  case: A memory limit is lowered just after its container has started
  kubelet: may have no stats of its usage yet, and shows `PodResizeInProgress` with `Error` until it has
  nodeagent: asks the runtime for them, and resizes
  reason: no error is shown for a resize that can be made
  shown_by: pod_changes.memory_lowered_at_once
  sees:
    kubelet: {Error: true}
    nodeagent: {Error: false}
  allows:
    - {path: statuses/*-resize/while/conditions/PodResizeInProgress=True/message, kubelet: 'cannot decrease memory limits: .*missing', nodeagent: ^null$}
    - {path: statuses/*-resize/while/conditions/PodResizeInProgress=True/reason, kubelet: Error, nodeagent: ^null$, when: '"kind":"resize"[^}]*"memory"'}

- id: resize-of-a-container-at-rest
  case: A container that does not run is resized
  kubelet: leaves the pod's cgroup as it was
  nodeagent: resizes the pod's cgroup
  reason: a container that starts later is not held below its new limit
  shown_by: pod_changes.resize_at_rest
  sees:
    kubelet: 25000
    nodeagent: 50000
  allows:
    - {path: cgroup/cpu.*, when: &at-rest '"kind":"resize".*"course":.*containers/(main|second|x+)/state=(waiting|terminated)'}
    - {path: cgroup/memory.*, when: *at-rest}
    - {path: routes/cadvisor/pod/container_spec_*, when: *at-rest}
    - {path: routes/summary/memory/availableBytes, when: *at-rest}

- id: resize-without-sandbox
  case: A pod is resized while it cannot get a sandbox
  kubelet: posts `ResizeCompleted`, though it has changed nothing
  nodeagent: posts it once the pod has a sandbox, and its cgroup the new size
  reason: the Event means that the new size is in force
  shown_by: pod_changes.resize_without_sandbox
  sees:
    kubelet: {ResizeCompleted: true}
    nodeagent: {ResizeCompleted: false}
  allows:
    - {path: events/Normal/ResizeCompleted/Pod, nodeagent: ^null$, when: '"course":\[\["settled (containers/[^ ]*(state=waiting|restartCount=0) )+exists'}

- id: deadline-before-start
  case: '`activeDeadlineSeconds` passes while a container cannot be made'
  kubelet: shows the pod as `Failed` with the container still waiting, and then as terminated
  nodeagent: shows both in one status
  reason: whoever sees the phase end reads the containers' last state with it
  shown_by: pod_changes.deadline_before_start
  sees:
    kubelet: [ErrImageNeverPull, terminated]
    nodeagent: [terminated]
  allows:
    - {path: statuses/*-patch/together/*, kubelet: '"waiting:', when: 'activeDeadlineSeconds":1\}'}

- id: ready-past-deadline
  case: A container that fails its readiness probe is stopped for `activeDeadlineSeconds`
  kubelet: may show it as ready while it stops
  nodeagent: leaves it unready
  reason: it has never passed its probe
  shown_by: pod_changes.ready_past_deadline
  sees:
    kubelet: {ever ready: true}
    nodeagent: {ever ready: false}
  allows:
    - {path: statuses/*-patch/passing/containers/*/ready, kubelet: ^true$, when: 'readinessProbe.*activeDeadlineSeconds":1\}'}

- id: restart-cannot-be-made
  case: A container that has ended cannot be made again, as when a key of its environment has gone
  kubelet: counts each try as a crash, and shows the error and `CrashLoopBackOff` in turn
  nodeagent: goes on showing the error, and tries again within 10 s
  reason: the status names the cause, and the container runs soon after that is fixed
  shown_by: pod_changes.restart_cannot_be_made
  sees:
    kubelet: {CrashLoopBackOff: true}
    nodeagent: {CrashLoopBackOff: false}
  allows:
    - {path: events/Warning/BackOff/*, kubelet: Back-off restarting, when: &unmade '"kind":"edit"[^}]*:null.*"course":.*state=running[^"]*after=edit.*state=waiting', container: &by-key '(configMap|secret)KeyRef'}
    - {path: statuses/*/containers/*/state, kubelet: CrashLoopBackOff, nodeagent: '^null$|CreateContainerConfigError', when: *unmade, container: *by-key}

- id: debugger-cannot-start
  case: An ephemeral container's command cannot be started
  kubelet: shows it as waiting for ever, with `RunContainerError`, unless the pod's policy is `Never`
  nodeagent: shows it as terminated, with `StartError`
  reason: it will never be tried again, so nothing should wait for it
  shown_by: pod_changes.debugger_cannot_start
  sees:
    kubelet: RunContainerError
    nodeagent: terminated
  allows:
    - {path: 'statuses/*-debug/settled/containers/debugger-?/state', kubelet: RunContainerError, nodeagent: StartError}

- id: debugger-with-nested-mounts
  case: An ephemeral container is the first to mount one volume inside a ConfigMap, Secret, downward API or projected one
  kubelet: may start it before it has made the mount point in that read-only volume, and then it fails for good
  nodeagent: makes the mount point first
  reason: the debugger runs, as any other container with those mounts would
  shown_by: pod_changes.debugger_with_nested_mounts
  sees:
    kubelet: {all run: false}
    nodeagent: {all run: true}
  allows:
    - path: 'statuses/*-debug/settled/containers/debugger-?/state'
      kubelet: RunContainerError
      nodeagent: running
      when: '"kind":"debug".*"mountPath":"[^"]*/nested-'

- id: status-call-hangs
  case: One container's status call hangs
  kubelet: notices no other pod's exit until that call times out
  nodeagent: only that pod suffers
  reason: one stuck container does not stop the node's other pods from being restarted
  shown_by: running_pods.status_call_hangs
  sees:
    kubelet: {another pod is restarted: false}
    nodeagent: {another pod is restarted: true}

- id: id-ranges
  case: '[ID ranges](user-namespaces.md#which-ids) for user namespaces'
  kubelet: asks `getsubids`, and refuses to start without that program if there is a user `kubelet`
  nodeagent: reads `/etc/subuid` and `/etc/subgid`, and no NSS source
  reason: the node works on a machine without that program
  shown_by: running_pods.id_ranges
  sees:
    kubelet: refuses to start
    nodeagent: {first ID: 1048576}

- id: ids-per-pod
  case: '`userNamespaces.idsPerPod`'
  kubelet: checks it, and gives each pod 65,536 IDs all the same
  nodeagent: gives each pod that many
  reason: the setting does what its documentation says
  shown_by: running_pods.ids_per_pod
  sees:
    kubelet: {IDs: 65536}
    nodeagent: {IDs: 131072}

- id: never-in-a-new-sandbox
  case: A pod without init containers gets a new sandbox, and a container has [its own](gated-fields.md) `restartPolicy` of `Never`
  kubelet: runs that container again
  nodeagent: does not, unless a restart rule matches
  reason: work that must be done once is not done twice
  shown_by: gated_fields.never_in_a_new_sandbox
  sees:
    kubelet: {runs again: true}
    nodeagent: {runs again: false}

- id: restartable-under-never
  case: In a pod under `Never`, a container that its own policy or rule would restart loses its sandbox, or is the last and fails its liveness probe
  kubelet: leaves the pod `Running` with nothing that runs
  nodeagent: fails the pod if its sandbox died, and restarts the container after the probe
  reason: a Job does not wait for ever
  shown_by: gated_fields.restartable_under_never
  sees:
    kubelet: {probe: 'Running, terminated', sandbox: 'Running, terminated'}
    nodeagent: {probe: runs again, sandbox: 'Failed, terminated'}

- id: large-env-file
  case: The key of a `fileKeyRef` comes after the file's first MiB
  kubelet: reads on
  nodeagent: lets the container wait, and says why
  reason: a file that a pod writes cannot take the agent's memory or time
  shown_by: gated_fields.large_env_file
  sees:
    kubelet: running
    nodeagent: CreateContainerConfigError

- id: invalid-while-off
  case: A static pod has an invalid `hostnameOverride`, `stopSignal` or `fileKeyRef`, whose gate is off
  kubelet: rejects the manifest
  nodeagent: runs the pod, with a warning
  reason: a field that has no effect does not keep a pod from running
  shown_by: gated_fields.invalid_while_off
  sees:
    kubelet: {runs: false}
    nodeagent: {runs: true}
