# promtool test rules configs/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: only a disk that is both filling and getting close
    interval: 1m
    input_series:
      - {series: 'nodeagent_eviction_signal_available{instance="filling",signal="imagefs.available"}', values: 500-5x40}
      - {series: 'nodeagent_eviction_signal_capacity{instance="filling",signal="imagefs.available"}', values: 1000x40}
      - {series: 'nodeagent_eviction_threshold{instance="filling",signal="imagefs.available",kind="hard"}', values: 10x40}
      - {series: 'nodeagent_eviction_threshold{instance="filling",signal="imagefs.available",kind="soft"}', values: 150x40}
      - {series: 'nodeagent_eviction_signal_available{instance="steady",signal="imagefs.available"}', values: 200x40}
      - {series: 'nodeagent_eviction_signal_capacity{instance="steady",signal="imagefs.available"}', values: 1000x40}
      - {series: 'nodeagent_eviction_threshold{instance="steady",signal="imagefs.available",kind="hard"}', values: 150x40}
      - {series: 'nodeagent_eviction_signal_available{instance="roomy",signal="imagefs.available"}', values: 950-12x40}
      - {series: 'nodeagent_eviction_signal_capacity{instance="roomy",signal="imagefs.available"}', values: 1000x40}
      - {series: 'nodeagent_eviction_threshold{instance="roomy",signal="imagefs.available",kind="hard"}', values: 150x40}
      - {series: 'nodeagent_eviction_signal_available{instance="filling",signal="memory.available"}', values: 500-5x40}
      - {series: 'nodeagent_eviction_signal_capacity{instance="filling",signal="memory.available"}', values: 1000x40}
      - {series: 'nodeagent_eviction_threshold{instance="filling",signal="memory.available",kind="hard"}', values: 150x40}
    alert_rule_test:
      - {alertname: NodeagentDiskHeadingForEviction, eval_time: 15m}
      - alertname: NodeagentDiskHeadingForEviction
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: filling, signal: imagefs.available}
            exp_annotations:
              summary: imagefs.available on filling will be under its eviction threshold within an hour.
              action: Run 'nodeagent status' and 'nodeagent images' to see what fills the disk.

  - name: a shortfall that lasts, and not one that ends when images come of age
    interval: 1m
    input_series:
      - {series: 'nodeagent_image_gc_shortfall_bytes{instance="stuck"}', values: 2097152x20}
      - {series: 'nodeagent_image_gc_shortfall_bytes{instance="passing"}', values: 2097152x3 0x16}
    alert_rule_test:
      - {alertname: NodeagentImageGCCannotFreeEnough, eval_time: 2m}
      - alertname: NodeagentImageGCCannotFreeEnough
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations:
              summary: Image garbage collection on stuck is 2MiB short of its goal.
              action: Run 'nodeagent images' to see why each image stays.

  - name: scrape errors that last or recur, and not a restart of the runtime
    interval: 1m
    input_series:
      - {series: 'resource_scrape_error{instance="out",job="node-resources"}', values: 1x12}
      - {series: 'container_scrape_error{instance="flaky",job="cadvisor"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1}
      - {series: 'resource_scrape_error{instance="restarted",job="node-resources"}', values: 0x4 1 0x6}
    alert_rule_test:
      - alertname: NodeagentScrapeErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: out, job: node-resources}
            exp_annotations:
              summary: out cannot gather the metrics for node-resources.
              action: Run 'nodeagent status' to see whether the runtime answers.
          - exp_labels: {severity: warning, instance: flaky, job: cadvisor}
            exp_annotations:
              summary: flaky cannot gather the metrics for cadvisor.
              action: Run 'nodeagent status' to see whether the runtime answers.

  - name: an agent that stays away, and not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{instance="gone",job="nodeagent"}', values: 0x6}
      - {series: 'up{instance="restarted",job="nodeagent"}', values: 1x5 0}
    alert_rule_test:
      - alertname: NodeagentDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: gone, job: nodeagent}
            exp_annotations:
              summary: gone cannot be scraped.
              action: Run 'systemctl status nodeagent', and check the job's certificate.

  - name: a rejected manifest, until it is mended
    interval: 1m
    input_series:
      - {series: 'nodeagent_rejected_manifests{instance="a"}', values: 2x7 0x2}
    alert_rule_test:
      - {alertname: NodeagentManifestRejected, eval_time: 3m}
      - alertname: NodeagentManifestRejected
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a rejects 2 of its manifests.
              action: Run 'nodeagent pods' for the file, the line and the remedy.
      - {alertname: NodeagentManifestRejected, eval_time: 9m}

  - name: a crash loop with short runs in it, and neither one crash nor a slow pull
    interval: 1m
    input_series:
      - series: 'nodeagent_container_waiting{namespace="shop",pod="web",container="main",reason="CrashLoopBackOff"}'
        values: 1 stale 1 1 stale stale 1 1 1 1 stale 1 1
      - series: 'nodeagent_container_waiting{namespace="shop",pod="once",container="main",reason="CrashLoopBackOff"}'
        values: 1 stale
      - series: 'nodeagent_container_waiting{namespace="shop",pod="slow",container="main",reason="ContainerCreating"}'
        values: 1x12
    alert_rule_test:
      - alertname: NodeagentContainerCrashLooping
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: web, container: main, reason: CrashLoopBackOff}
            exp_annotations:
              summary: Container main of shop/web keeps crashing.
              action: Run 'nodeagent logs --previous' on that pod.
