"""What the settings ask of cgroups besides those of pods. Without such settings there is no loop."""

from nodeagent.agent.core import Core
from nodeagent.agent.duties import Duties
from nodeagent.host.seam import Host
from nodeagent.model.node_problems import typed_as
from nodeagent.pods.cgroups import PodCgroups


def cgroup_duties(core: Core, host: Host, pod_cgroups: PodCgroups) -> Duties:
    settings, duties = core.settings.value.cgroups, Duties()
    if settings.qos_reserved_percent is not None and pod_cgroups.is_enabled:
        duties += Duties({"qos-reserved": pod_cgroups.keep_tightening})
    # A simulated machine has no daemons.
    if core.settings.value.mode == "act" and (settings.reserved_cgroups or settings.kubelet_cgroup):
        from nodeagent.pods.daemon_cgroups import DaemonCgroups

        daemons = DaemonCgroups(settings, host, core.view, core.journal)
        duties += Duties({"daemon-cgroups": daemons.run}, (typed_as("CgroupProblem", daemons.problems),))
    return duties
