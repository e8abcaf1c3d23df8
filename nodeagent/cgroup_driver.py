"""The cgroup driver in force, and where it puts the kubepods cgroup. Ask at each use: it can change."""

from nodeagent.config.settings import CgroupDriver, CgroupSettings
from nodeagent.cri.state import RuntimeInfo
from nodeagent.host.cgroup_values import CgroupName, cgroup_path


def driver_in_force(settings: CgroupSettings, runtime: RuntimeInfo | None) -> CgroupDriver:
    """As in the kubelet, a runtime that names its driver has the last word."""
    return (runtime.cgroup_driver if runtime else "") or settings.driver


def kubepods_name(settings: CgroupSettings) -> CgroupName:
    return (*filter(None, settings.root.split("/")), "kubepods")


def kubepods_path(settings: CgroupSettings, runtime: RuntimeInfo | None) -> str:
    return cgroup_path(kubepods_name(settings), driver_in_force(settings, runtime))
