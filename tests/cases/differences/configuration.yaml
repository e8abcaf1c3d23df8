- id: changed-file
  case: A changed file
  kubelet: needs a restart
  nodeagent: SIGHUP [reloads](configuration.md#reloading) many settings
  reason: not yet given
  not_run: not yet

- id: key-nodeagent
  case: The key `nodeagent:`
  kubelet: ignores it
  nodeagent: '[settings of its own](configuration.md#our-own-settings-and-flags)'
  reason: not yet given
  not_run: not yet

- id: feature-gate-turned-off
  case: A feature gate turned on or off
  kubelet: acts on each
  nodeagent: acts on [some](configuration.md#feature-gates)
  reason: not yet given
  not_run: not yet

- id: unknown-gate-file
  case: An unknown gate in a file
  kubelet: panics
  nodeagent: refuses it, with the file and line
  reason: not yet given
  not_run: not yet

- id: mapping-given-twice-json
  case: A mapping given twice in a JSON `--config`
  kubelet: merges the two
  nodeagent: takes the later one, as in YAML
  reason: not yet given
  not_run: not yet

- id: maxopenfiles
  case: '`maxOpenFiles`'
  kubelet: makes it its limit, even `--max-open-files=0`
  nodeagent: accepts it, 0 too, and raises its soft limit to 8,192 regardless
  reason: not yet given
  not_run: not yet

- id: negative-shutdowngraceperiod-gate-off
  case: A negative `shutdownGracePeriod`, with its gate off
  kubelet: accepts it
  nodeagent: refuses it
  reason: not yet given
  not_run: not yet

- id: singleprocessoomkill-false-cgroup-v1
  case: '`singleProcessOOMKill: false` on cgroup v1'
  kubelet: refuses it
  nodeagent: accepts it, to no effect
  reason: not yet given
  not_run: not yet

- id: memorymanagerpolicy-static
  case: '`memoryManagerPolicy: Static`'
  kubelet: checks `reservedMemory` against the sum of the reservations
  nodeagent: does not
  reason: not yet given
  not_run: not yet

- id: disk-reservation-above-capacity
  case: A disk reservation above capacity, any that is so only with its hard threshold, or a CPU in `reservedSystemCPUs` that the machine lacks
  kubelet: refuses to start
  nodeagent: starts, and warns with the file and line
  reason: not yet given
  not_run: not yet

- id: pid-reservation-above-capacity
  case: A `pid` reservation above capacity
  kubelet: starts
  nodeagent: refuses to start
  reason: not yet given
  not_run: not yet
