"""A node that runs short protects itself.

`signals`, `thresholds`, `ranking` and `pod_usage` decide, and are pure. `observer` and `monitor`
watch; `evictor` and `local_storage` act; `overrides` overrides signals for a test.
"""
