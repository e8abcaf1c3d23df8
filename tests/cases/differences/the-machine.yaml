- id: pods-runtime-does-not
  case: Pods in the runtime that it does not know
  kubelet: kills them
  nodeagent: reports them, and [leaves them alone](pods.md#which-pods-the-agent-manages). So it refuses to start beside a kubelet
  reason: trying nodeagent on a machine cannot destroy what runs there
  shown_by: the_machine.at_start.foreign_pod
  sees:
    kubelet: killed
    nodeagent: runs

- id: kernel-settings-such-vm
  case: Kernel settings, such as `vm.overcommit_memory`
  kubelet: rewrites them
  nodeagent: changes none; `doctor` names harmful values
  reason: these settings govern every program on the machine, and its owner may have chosen them
  shown_by: the_machine.at_start.overcommit_memory
  sees:
    kubelet: 1
    nodeagent: 2

- id: no-node-ip-no
  case: No `--node-ip`, no default route, and a name that does not resolve to this machine
  kubelet: the Node has no address
  nodeagent: takes that of the first interface, and warns
  reason: the API server can still reach the node for logs and exec
  shown_by: the_machine.addresses.no_route
  sees:
    kubelet: []
    nodeagent: [10.250.0.2]

- id: resolver-fails-while
  case: The resolver fails for a while
  kubelet: may fall back to the default route's address
  nodeagent: keeps the name's last answer
  reason: an outage of DNS does not move the node's address
  shown_by: the_machine.addresses.resolver_fails
  sees:
    kubelet: [10.250.0.2]
    nodeagent: [10.250.0.77]

- id: root-disk-grows
  case: The root disk grows
  kubelet: capacity changes at its next start
  nodeagent: within 5 minutes
  reason: the added space can be scheduled without a restart
  shown_by: the_machine.growing_disk
  sees:
    kubelet: [64Mi, 64Mi]
    nodeagent: [64Mi, 128Mi]

- id: own-records
  case: Its own records
  kubelet: checkpoint files
  nodeagent: '[files of its own](state.md); the kubelet''s are never changed, and read only to learn what is allocated to its pods'
  reason: a kubelet that comes back finds its checkpoints as it left them
  shown_by: the_machine.at_start.records
  sees:
    kubelet: [cpu_manager_state, memory_manager_state]
    nodeagent: [nodeagent]

- id: static-pods-after-shutdown
  case: A graceful shutdown is called off
  kubelet: leaves the static pods that it has stopped as `Failed`, until it restarts
  nodeagent: runs them again
  reason: No controller replaces them, and they may be the control plane
  not_run: a lab has no logind

- id: iptables-chains-by-default
  case: '`makeIPTablesUtilChains` is not set'
  kubelet: makes its iptables chains
  nodeagent: makes [them](host.md#iptables-chains) only if a file or flag asks
  reason: an upgrade or a trial adds no rule that drops packets, and no hint that moves a running kube-proxy from nft to legacy
  shown_by: chains_and_queries.by_default
  sees:
    kubelet: {makes the chains: true}
    nodeagent: {makes the chains: false}

- id: iptables-chains-flushed
  case: The firewall is flushed
  kubelet: runs `iptables` every minute, and so restores its chains
  nodeagent: restores them at its next start, or before a container of a `hostNetwork` pod
  reason: a node at rest starts no process, and an add-on still finds the hint when it starts
  shown_by: chains_and_queries.flushed
  sees:
    kubelet: {back within 90 s on an idle node: true}
    nodeagent: {back within 90 s on an idle node: false}

- id: shared-pool-at-once
  case: A pod gets [exclusive CPUs](topology.md)
  kubelet: moves other containers off them within `cpuManagerReconcilePeriod`
  nodeagent: moves them before it makes the pod's containers
  reason: the CPUs are the pod's own from its first instruction
  shown_by: resource_managers.shared_pool
  sees:
    kubelet: {shares the CPU when the pinned pod is ready: true}
    nodeagent: {shares the CPU when the pinned pod is ready: false}

- id: shared-pool-empty
  case: Under `strict-cpu-reservation`, pods are allocated every CPU that is not reserved
  kubelet: leaves other containers on those CPUs
  nodeagent: moves them to the reserved CPUs
  reason: exclusive CPUs stay exclusive
  shown_by: resource_managers.empty_pool
  sees:
    kubelet: {leaves the exclusive CPU: false}
    nodeagent: {leaves the exclusive CPU: true}

- id: manager-state-unusable
  case: The CPU or memory manager's policy has changed, or its state file is damaged
  kubelet: refuses to start until the file is removed
  nodeagent: starts, and [pods keep their allocations](topology.md#restarts-and-changes)
  reason: the node's pods are still managed
  shown_by: resource_managers.state
  sees:
    kubelet: {changed: false, damaged: false}
    nodeagent: {changed: true, damaged: true}

- id: running-pod-cannot-be-pinned
  case: A manager is turned on, and a running pod does not fit under it
  kubelet: refuses the pod, and stops it
  nodeagent: lets it run unpinned, and names it in `status`
  reason: an upgrade or a changed setting stops no pod
  shown_by: resource_managers.turned_on
  sees:
    kubelet: {ends: true}
    nodeagent: {ends: false}

- id: too-many-numa-nodes
  case: More NUMA nodes than `max-allowable-numa-nodes`
  kubelet: refuses to start
  nodeagent: starts, and keeps the pods that it would have to place `Pending`
  reason: other pods are still managed
  not_run: it needs a machine with nine NUMA nodes

- id: reserved-cgroup-above-its-limit
  case: A [reserved cgroup](resources.md#the-daemons-cgroups) uses more memory than is reserved for it
  kubelet: sets the limit, and on cgroup v2 the kernel then kills daemons
  nodeagent: warns, and sets it once the use has fallen
  reason: a reservation that is too small does not take the machine's services down
  not_run: it is from the kubelet's source, and needs cgroup v2

- id: memory-min-follows-requests
  case: With [memory QoS](resources.md#protecting-requested-memory), a pod's memory request is resized, or the last pod that requests memory goes
  kubelet: leaves `memory.min` of the pod's cgroup, or of the QoS class's, as it was
  nodeagent: keeps both equal to the requests
  reason: the kernel protects no more of a container's memory than of its pod's, so a raised request would go unprotected
  not_run: it is from the kubelet's source, and needs cgroup v2
