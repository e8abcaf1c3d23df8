"""For tests: a lab, a cluster in it, and a fleet. See docs/python.md.

pytest loads this package in every run, for the fixtures in plugin.py. So each part is imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nodeagent.testing.agent import LabAgent
    from nodeagent.testing.cluster import Cluster
    from nodeagent.testing.fleet import Fleet
    from nodeagent.testing.kube import KubeApi, KubeconfigApi
    from nodeagent.testing.lab import Lab
    from nodeagent.testing.objects import condition, is_ready, pod
    from nodeagent.testing.waiting import comes_true, wait_until

__all__ = [
    "Cluster",
    "Fleet",
    "KubeApi",
    "KubeconfigApi",
    "Lab",
    "LabAgent",
    "comes_true",
    "condition",
    "is_ready",
    "pod",
    "wait_until",
]

_HOMES = {
    "agent": ("LabAgent",),
    "cluster": ("Cluster",),
    "fleet": ("Fleet",),
    "kube": ("KubeApi", "KubeconfigApi"),
    "lab": ("Lab",),
    "objects": ("condition", "is_ready", "pod"),
    "waiting": ("comes_true", "wait_until"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
