"""Turns a Pod into folders, mounts, cgroups and requests to the runtime, and takes them down again."""

from nodeagent.pods.setup.errors import SetupError
from nodeagent.pods.setup.pod_setup import PodSetup

__all__ = ["PodSetup", "SetupError"]
