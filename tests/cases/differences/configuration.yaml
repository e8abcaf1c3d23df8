- id: changed-file
  case: A changed file
  kubelet: needs a restart; SIGHUP ends it
  nodeagent: SIGHUP [reloads](configuration.md#reloading) many settings
  reason: thresholds and limits can be changed without a gap in probes and eviction
  shown_by: configuration.running.after_sighup
  sees:
    kubelet: ends
    nodeagent: 30

- id: key-nodeagent
  case: The key `nodeagent:`
  kubelet: ignores it
  nodeagent: '[settings of its own](configuration.md#nodeagents-own-settings-and-flags)'
  reason: one set of files serves both agents
  shown_by: configuration.starts.own_key
  sees:
    kubelet: {a wrong value: starts}
    nodeagent: {a wrong value: refuses}

- id: feature-gate-turned-off
  case: A feature gate turned on or off
  kubelet: acts on each
  nodeagent: acts on [some](configuration.md#feature-gates)
  reason: a kubelet's files load unchanged, though they name gates for parts that are not built
  shown_by: configuration.running.gate
  sees:
    kubelet: {/statusz: 200}
    nodeagent: {/statusz: 404}

- id: unknown-gate-file
  case: An unknown gate in a file
  kubelet: panics
  nodeagent: refuses it, with the file and line
  reason: the mistake can be found
  shown_by: configuration.starts.unknown_gate
  sees:
    kubelet: {panics: true, line: false}
    nodeagent: {panics: false, line: true}

- id: maxopenfiles
  case: '`maxOpenFiles` below 8,192'
  kubelet: makes it its limit
  nodeagent: keeps 8,192
  reason: callers of its ports cannot take every descriptor that pods need
  shown_by: configuration.running.open_files
  sees:
    kubelet: 1000
    nodeagent: 8192

- id: disk-reservation-above-capacity
  case: A disk reservation above capacity, any that is so only with its hard threshold, or a CPU in `reservedSystemCPUs` that the machine lacks
  kubelet: refuses to start
  nodeagent: starts, and warns with the file and line
  reason: after a machine has been made smaller, the pods that run are still managed
  shown_by: configuration.starts.too_much
  sees:
    kubelet: {disk: refuses, threshold: refuses, cpu: refuses}
    nodeagent: {disk: starts, threshold: starts, cpu: starts}
  allows:
    - path: start
      kubelet: ^"refuses.*(Resource .{2,4}ephemeral-storage.{2,4} has a reservation|is not a subset of online-cpus)
      nodeagent: ^"starts
    - path: start
      kubelet: ^"refuses.*Resource .{2,4}memory.{2,4} has a reservation
      nodeagent: ^"starts.*counting the hard eviction threshold

- id: missing-at-start
  case: At start the runtime does not answer, `cgroupRoot` or a reserved cgroup does not exist, or `podLogsDir` cannot be made
  kubelet: exits
  nodeagent: starts, names the trouble, and keeps trying
  reason: the order of services at boot does not matter, and `nodeagent status` can say what is wrong
  shown_by: configuration.starts.missing
  sees:
    kubelet: {runtime: refuses, cgroupRoot: refuses, reserved: refuses, podLogsDir: refuses}
    nodeagent: {runtime: starts, cgroupRoot: starts, reserved: starts, podLogsDir: starts}
  allows:
    - path: start
      kubelet: ^"refuses.*(validate service connection|absent\.sock.*no such file|cgroup \[.{2,4}absent.{2,4}\] has some missing paths|Failed to enforce [\w ]+ Cgroup Limits|error creating pod logs root directory)
      nodeagent: ^"starts

- id: reserved-cgroup-holds-pods
  case: '`systemReservedCgroup` or `kubeReservedCgroup` is `kubepods`, or lies above or below it'
  kubelet: limits the pods to the daemons' reservation
  nodeagent: sets no limit, and says why
  reason: a slip in a path kills no pod
  shown_by: cgroups.reserved_cgroup_with_pods
  sees:
    kubelet: {pods are held to it: true}
    nodeagent: {pods are held to it: false}

- id: empty-reservation-enforced
  case: '`enforceNodeAllocatable` names `system-reserved` or `kube-reserved`, and that reservation is empty'
  kubelet: exits
  nodeagent: starts, sets no limit, and says why in the same words
  reason: the node's pods are still managed
  shown_by: cgroups.empty_reservation
  sees:
    kubelet: {exits: true}
    nodeagent: {exits: false}

- id: unused-setting-names-something-missing
  case: A setting [without effect](#not-built) names a file that is unusable, or `reservedMemory` a NUMA node that the machine lacks
  kubelet: refuses to start
  nodeagent: starts, and warns
  reason: the node is not kept down by something that it would never use
  shown_by: configuration.starts.unused
  sees:
    kubelet: {file: refuses, numa: refuses}
    nodeagent: {file: starts, numa: starts}
  allows:
    - path: start
      kubelet: ^"refuses.*references a NUMA node
      nodeagent: ^"starts
    - path: start
      kubelet: ^"refuses.*Failed to start cAdvisor.*invalid character
      nodeagent: ^"starts
      when: container.hints

- id: wrong-setting-without-effect
  case: 'Some wrong values that do no harm here, such as `singleProcessOOMKill: false` on cgroup v1, a `reservedMemory` that does not match the reservations, or CPU manager options that clash'
  kubelet: refuses to start
  nodeagent: starts, and warns that a kubelet would not
  reason: files that the first release took keep working
  shown_by: configuration.starts.no_effect
  sees:
    kubelet: {singleProcessOOMKill: refuses, reservedMemory: refuses}
    nodeagent: {singleProcessOOMKill: starts, reservedMemory: starts}
  allows:
    - path: start
      kubelet: ^"refuses
      nodeagent: ^"starts.*a kubelet would refuse to start

- id: healthz-port-unusable
  case: '`healthzPort` cannot be opened at `healthzBindAddress`'
  kubelet: runs without it
  nodeagent: refuses to start, and names the setting
  reason: whoever watches that port would take a working node for a dead one
  shown_by: configuration.starts.healthz
  sees:
    kubelet: starts
    nodeagent: refuses
  allows:
    - path: start
      kubelet: ^"starts
      nodeagent: '^"refuses: error: healthzPort: cannot listen on'

- id: percentage-not-a-number
  case: '`NaN%` as a soft threshold or a minimum reclaim'
  kubelet: accepts it
  nodeagent: refuses it
  reason: it stands for no amount, so the node would not be protected as its owner thinks
  shown_by: configuration.starts.nan
  sees:
    kubelet: starts
    nodeagent: refuses
  allows:
    - path: start
      kubelet: ^"starts
      nodeagent: ^"refuses.*NaN%.{2} is not a percentage

- id: relative-root-dir-or-fractional-log-size
  case: A relative `--root-dir`, or a `containerLogMaxSize` such as `1.5Gi`
  kubelet: refuses to start
  nodeagent: starts
  reason: both are valid and mean one thing, and are accepted for every other path and quantity
  shown_by: configuration.starts.spellings
  sees:
    kubelet: {root-dir: refuses, size: refuses}
    nodeagent: {root-dir: starts, size: starts}
  allows:
    - path: start
      kubelet: '^"refuses.*(root directory: cannot find mount point for [\\"]+[^/\\"]|invalid max log size)'
      nodeagent: ^"starts

- id: more-pods-than-id-ranges
  case: '`maxPods` above 65,535, the number of ID ranges for user namespaces'
  kubelet: refuses to start
  nodeagent: starts
  reason: a limit on pods with user namespaces does not keep all others from running
  shown_by: configuration.starts.many_pods
  sees:
    kubelet: refuses
    nodeagent: starts
  allows:
    - path: start
      kubelet: ^"refuses.*IDs are not enough to support
      nodeagent: ^"starts

- id: flag-after-bare-cadvisor-flag
  case: The flag after `--enable-load-reader`, `--log-cadvisor-usage` or `--storage-driver-secure` without `=`, beside a file
  kubelet: loses it, without a word
  nodeagent: applies it
  reason: a flag that was given counts
  shown_by: configuration.starts.after_bare_flag
  sees:
    kubelet: 110
    nodeagent: 7

- id: raw-version
  case: '`kubelet --version=raw`'
  kubelet: also names its commit, build date and Go version
  nodeagent: leaves those empty, and names itself as the `Compiler`
  reason: it was not built from that commit
  shown_by: configuration.raw_version
  sees:
    kubelet: {names the release: true, names a commit: true}
    nodeagent: {names the release: true, names a commit: false}
