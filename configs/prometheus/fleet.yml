# Finds a cluster's nodes, such as a fleet's, and scrapes them. Put two files beside this one:
#
#     cp "$KUBECONFIG" kubeconfig
#     kubectl create serviceaccount prometheus
#     kubectl create clusterrole prometheus --verb=get --resource=nodes/metrics
#     kubectl create clusterrolebinding prometheus --clusterrole=prometheus --serviceaccount=default:prometheus
#     kubectl create token prometheus --duration=24h > token
#
# Debian's build of Prometheus lacks Kubernetes discovery.
global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: nodeagent
    scheme: https
    tls_config: &tls {insecure_skip_verify: true}
    authorization: &token {credentials_file: token}
    kubernetes_sd_configs: &nodes [{role: node, kubeconfig_file: kubeconfig}]

  - job_name: node-resources
    metrics_path: /metrics/resource
    # track_timestamps_staleness: true  # see prometheus.yml
    scheme: https
    tls_config: *tls
    authorization: *token
    kubernetes_sd_configs: *nodes
