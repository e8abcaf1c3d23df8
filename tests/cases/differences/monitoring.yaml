- id: checks-healthz
  case: The checks of `/healthz`
  kubelet: '`ping`, `log`, `syncloop`, `device-plugin`'
  nodeagent: '`ping`, `runtime`, `syncloop` and `root-dir`, so it also fails while the runtime is down or the root directory is read-only'
  reason: not yet given
  not_run: not yet

- id: samples
  case: Samples
  kubelet: are taken all the time
  nodeagent: are taken [for those who ask](monitoring.md#when-samples-are-taken). A CPU rate is left out until it is known
  reason: not yet given
  not_run: not yet

- id: one-stuck-container
  case: One stuck container
  kubelet: may hang the whole node's stats
  nodeagent: costs only its pod's figures
  reason: not yet given
  not_run: not yet

- id: two-instances-one-container
  case: Two instances of one container
  kubelet: may give a repeated series
  nodeagent: the newest is shown
  reason: not yet given
  not_run: not yet

- id: pod-page-faults-cgroup
  case: A pod's page faults on cgroup v1
  kubelet: '0'
  nodeagent: include its containers'
  reason: not yet given
  not_run: not yet

- id: pod-ephemeral-storage
  case: A pod's `ephemeral-storage`
  kubelet: leaves out the logs of finished containers
  nodeagent: counts them, and has no `usedBytes` while a part is unknown
  reason: not yet given
  not_run: not yet

- id: probe-ends-error-such
  case: A probe that ends in an error, such as a body that breaks off
  kubelet: is not in `prober_probe_total`
  nodeagent: is counted as `unknown`
  reason: not yet given
  not_run: not yet

- id: runtime-contentfs-summary
  case: '`runtime.contentFs` in the summary'
  kubelet: absent
  nodeagent: present if the content store has another disk
  reason: not yet given
  not_run: not yet

- id: metrics-cadvisor
  case: '`/metrics/cadvisor`'
  kubelet: all of cAdvisor's series, for system services too
  nodeagent: '[those that dashboards read](monitoring.md#metricscadvisor), for the node and its pods'
  reason: not yet given
  not_run: not yet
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
  reason: not yet given
  not_run: not yet
