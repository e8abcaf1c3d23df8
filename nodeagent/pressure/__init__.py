"""A node that runs short protects itself.

`signals`, `thresholds`, `ranking`, `limits` and `admission` decide, and are pure. `sensors` and `monitor`
watch; `evictor` and `limit_keeper` act; `overrides` imposes figures for a test.
"""
