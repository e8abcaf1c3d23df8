# Alerts for a node that runs nodeagent. prometheus.yml loads them. To test a change:
#
#     promtool test rules configs/prometheus/alerts.test.yml
groups:
  - name: nodeagent
    rules:
      - alert: NodeagentDiskHeadingForEviction
        # The second half keeps quiet while a pull or two take a nearly empty disk down quickly.
        expr: |
          (
            predict_linear(nodeagent_eviction_signal_available{signal=~".+fs\\..+"}[30m], 3600)
              < max without (kind) (nodeagent_eviction_threshold)
          ) and (
            nodeagent_eviction_signal_available - max without (kind) (nodeagent_eviction_threshold)
              < 0.3 * nodeagent_eviction_signal_capacity
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.signal }} on {{ $labels.instance }} will be under its eviction threshold within an hour."
          action: Run 'nodeagent status' and 'nodeagent images' to see what fills the disk.

      - alert: NodeagentImageGCCannotFreeEnough
        expr: nodeagent_image_gc_shortfall_bytes > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Image garbage collection on {{ $labels.instance }} is {{ $value | humanize1024 }}B short of its goal."
          action: Run 'nodeagent images' to see why each image stays.

      - alert: NodeagentScrapeErrors
        # A mean, so that errors that come and go count too.
        expr: avg_over_time(resource_scrape_error[5m]) > 0.25 or avg_over_time(container_scrape_error[5m]) > 0.25
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot gather the metrics for {{ $labels.job }}."
          action: Run 'nodeagent status' to see whether the runtime answers.

      - alert: NodeagentDown
        expr: up{job="nodeagent"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          action: Run 'systemctl status nodeagent', and check the job's certificate.

      - alert: NodeagentManifestRejected
        expr: nodeagent_rejected_manifests > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} rejects {{ $value }} of its manifests."
          action: Run 'nodeagent pods' for the file, the line and the remedy.

      - alert: NodeagentContainerCrashLooping
        # The window bridges the moments in which it runs, and `for` outlasts the window.
        expr: max_over_time(nodeagent_container_waiting{reason="CrashLoopBackOff"}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} keeps crashing."
          action: Run 'nodeagent logs --previous' on that pod.
