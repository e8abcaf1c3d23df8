- id: pods-runtime-does-not
  case: Pods in the runtime that it does not know
  kubelet: kills them
  nodeagent: reports them, and [leaves them alone](pods.md#what-is-ours). So it refuses to start beside a kubelet
  reason: not yet given
  not_run: not yet

- id: kernel-settings-such-vm
  case: Kernel settings, such as `vm.overcommit_memory`
  kubelet: rewrites them
  nodeagent: changes none; `doctor` names harmful values
  reason: not yet given
  not_run: not yet

- id: no-node-ip-no
  case: No `--node-ip`, no default route, and a name that does not resolve to this machine
  kubelet: the Node has no address
  nodeagent: takes that of the first interface, and warns
  reason: not yet given
  not_run: not yet

- id: resolver-fails-while
  case: The resolver fails for a while
  kubelet: may fall back to the default route's address
  nodeagent: keeps the name's last answer
  reason: not yet given
  not_run: not yet

- id: root-disk-grows
  case: The root disk grows
  kubelet: capacity changes at its next start
  nodeagent: within 5 minutes
  reason: not yet given
  not_run: not yet

- id: own-records
  case: Its own records
  kubelet: checkpoint files
  nodeagent: '[files of its own](state.md); the kubelet''s are neither read nor changed'
  reason: not yet given
  not_run: not yet
