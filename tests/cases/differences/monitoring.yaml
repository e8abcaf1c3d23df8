- id: checks-healthz
  case: The checks of `/healthz`
  kubelet: '`ping`, `log`, `syncloop`, `device-plugin`'
  nodeagent: '`ping`, `runtime`, `syncloop` and `root-dir`, so it also fails while the runtime is down or the root directory is read-only'
  reason: a node that cannot run pods does not call itself healthy
  shown_by: monitoring.troubles.healthz
  sees:
    kubelet: {checks: [ping, log, syncloop, device-plugin], without_runtime: 200}
    nodeagent: {checks: [ping, runtime, syncloop, root-dir], without_runtime: 500}

- id: samples
  case: Samples
  kubelet: are taken all the time
  nodeagent: are taken [only when scraped or asked for](monitoring.md#when-samples-are-taken). A CPU rate is left out until it is known
  reason: a node that nobody watches spends no CPU on stats
  shown_by: monitoring.troubles.first_rate
  sees:
    kubelet: true
    nodeagent: false

- id: one-stuck-container
  case: One stuck container
  kubelet: hangs the whole node's stats
  nodeagent: costs only its pod's stats
  reason: autoscaling and dashboards keep the stats of the other pods
  shown_by: monitoring.troubles.other_pod_measured
  sees:
    kubelet: false
    nodeagent: true

- id: two-instances-one-container
  case: Two instances of one container
  kubelet: gives a repeated series
  nodeagent: the newest is shown
  reason: Prometheus and metrics-server get one series for one set of labels
  shown_by: monitoring.two_instances
  sees:
    kubelet: {running: 2, status: 200, in_summary: 2, resource: 2}
    nodeagent: {running: 2, status: 200, in_summary: 2, resource: 1}

- id: pod-page-faults-cgroup
  case: A pod's page faults on cgroup v1
  kubelet: '0'
  nodeagent: include its containers'
  reason: the value means the same as on cgroup v2
  shown_by: monitoring.figures.page_faults
  sees:
    kubelet: 0
    nodeagent: some

- id: pod-ephemeral-storage
  case: A pod's `ephemeral-storage`
  kubelet: leaves out the logs of finished containers
  nodeagent: counts them, and has no `usedBytes` while a part is unknown
  reason: the value is what the pod takes of the disk, and what removing it would free
  shown_by: monitoring.figures.storage_mib
  sees:
    kubelet: 0
    nodeagent: 2

- id: probe-ends-error-such
  case: A probe that ends in an error, such as a body that breaks off
  kubelet: is not in `prober_probe_total`
  nodeagent: is counted as `unknown`
  reason: a probe that never gives a verdict can be seen, and alerted on
  shown_by: monitoring.probe_error
  sees:
    kubelet: []
    nodeagent: [unknown]

- id: runtime-contentfs-summary
  case: '`runtime.contentFs` in the summary'
  kubelet: absent
  nodeagent: present if the content store has another disk
  reason: that disk fills with images too, and can be watched
  shown_by: monitoring.figures.runtime_disks
  sees:
    kubelet: [containerFs, imageFs]
    nodeagent: [containerFs, contentFs, imageFs]

- id: metrics-cadvisor
  case: '`/metrics/cadvisor`'
  kubelet: all of cAdvisor's series, for system services too
  nodeagent: '[those that dashboards read](monitoring.md#metricscadvisor), for the node and its pods'
  reason: a scrape costs the node and Prometheus less
  shown_by: monitoring.families.cadvisor
  sees:
    kubelet: [container_memory_rss, container_tasks_state]
    nodeagent: [container_memory_rss]
  allows:
    - {path: routes/cadvisor/*/container_cpu_load_*, nodeagent: ^null$}
    - {path: routes/cadvisor/*/container_file_descriptors, nodeagent: ^null$}
    - {path: routes/cadvisor/*/container_sockets, nodeagent: ^null$}
    - {path: routes/cadvisor/*/container_tasks_state*, nodeagent: ^null$}
    - {path: routes/cadvisor/*/container_ulimits_soft*, nodeagent: ^null$}
    - {path: routes/cadvisor/*/container_memory_kernel_usage, nodeagent: ^null$}
    - {path: routes/cadvisor/*/container_memory_total_*_file_bytes, nodeagent: ^null$}
    - {path: routes/cadvisor/*/container_pressure_*, nodeagent: ^null$}
    - {path: routes/cadvisor/node/container_fs_*, nodeagent: ^null$}
    - {path: routes/cadvisor/kubepods/container_start_time_seconds, nodeagent: ^null$}
    - {path: routes/cadvisor/burstable/container_start_time_seconds, nodeagent: ^null$}
    - {path: routes/cadvisor/machine/cadvisor_version_info, nodeagent: ^null$}
    - {path: routes/cadvisor/machine/machine_cpu_physical_cores, nodeagent: ^null$}
    - {path: routes/cadvisor/machine/machine_cpu_sockets, nodeagent: ^null$}
    - {path: routes/cadvisor/machine/machine_nvm_*, nodeagent: ^null$}
    - {path: routes/cadvisor/machine/machine_scrape_error, nodeagent: ^null$}

- id: metrics
  case: '`/metrics`'
  kubelet: also `go_*`, and volume and storage families
  nodeagent: '[fewer families](monitoring.md#metrics), and `nodeagent_*`'
  reason: the families that are left out describe Go and parts that nodeagent lacks; its own feed the shipped alerts
  shown_by: monitoring.families.metrics
  sees:
    kubelet: [kubelet_node_name, go_]
    nodeagent: [kubelet_node_name, nodeagent_]

- id: cri-o-used-bytes
  case: '`usedBytes` and `inodesUsed` of `imageFs` and `containerFs` on CRI-O'
  kubelet: passes on CRI-O's count, which is of metadata alone
  nodeagent: '[counts the layers](runtimes.md#cri-o)'
  reason: The value says what fills the disk
  not_run: no package has CRI-O
