# Scrapes a node that runs nodeagent (or a kubelet):
#
#     prometheus --config.file=configs/prometheus/prometheus.yml
#
# For another machine, or the address that `nodeagent lab` prints, change the targets.
global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # CPU, memory and swap of the node, its pods and their containers.
  - job_name: node-resources
    metrics_path: /metrics/resource
    # Samples carry the time at which they were measured, so Prometheus goes on showing a deleted pod
    # for five minutes unless this is on. Turn it on from Prometheus 2.48; older ones refuse the line.
    # track_timestamps_staleness: true
    scheme: https
    tls_config: &tls
      # The agent's certificate is self-signed unless you give it one. To verify it, replace the next
      # line with: ca_file: /var/lib/kubelet/pki/kubelet.crt
      insecure_skip_verify: true
      # Where anonymous access is off, present a certificate that the agent's clientCAFile has signed:
      # cert_file: /etc/prometheus/client.crt
      # key_file: /etc/prometheus/client.key
    static_configs: &nodes
      - targets: ["127.0.0.1:10250"]

  # The agent itself: pod counts, image garbage collection, runtime calls, its own CPU and memory.
  - job_name: nodeagent
    scheme: https
    tls_config: *tls
    static_configs: *nodes

  # Throttling, network, disk traffic and more, under the job name that the kubernetes-mixin expects.
  - job_name: cadvisor
    metrics_path: /metrics/cadvisor
    # track_timestamps_staleness: true
    scheme: https
    tls_config: *tls
    static_configs: *nodes

  # The results and durations of containers' probes.
  - job_name: probes
    metrics_path: /metrics/probes
    scheme: https
    tls_config: *tls
    static_configs: *nodes

  # When the agent started.
  - job_name: slis
    metrics_path: /metrics/slis
    scheme: https
    tls_config: *tls
    static_configs: *nodes
