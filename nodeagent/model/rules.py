"""Whose rules image collection and eviction follow. Only a simulation takes any but nodeagent's.

Each default is nodeagent's. Times are seconds. docs/kubelet-rules.md says how the kubelet's were checked.
"""

from msgspec import Struct


class ImageGcRules(Struct, frozen=True):
    period: float = 0  # between rounds. 0: one comes as soon as a threshold or an age is reached
    keeps_ages: bool = True  # through a restart
    sees_every_use: bool = True  # or only the containers that are there at a round
    ages_from_first_sight: bool = True  # or an image that was never seen in use is the oldest of all
    measures_freed_space: bool = True  # or adds up listed sizes
    reclaims_every_image: bool = False  # for eviction, or only as many as are needed


class EvictionRules(Struct, frozen=True):
    period: float = 0  # between readings of the signals. 0: a threshold is noticed as it is crossed
    disks_wait_for_memory: bool = False
    stops_reclaiming_early: bool = True  # once a step was enough; or images go after containers in any case
    counts_dead_containers: bool = True  # of a pod that goes on: they are reclaimed, or count against it
    ranks_by_images: bool = True  # on a disk that holds nothing else
    evicts_for_any_threshold: bool = False  # that is met after reclaiming, even within its grace period


class Rules(Struct, frozen=True):
    name: str
    title: str  # for output
    image_gc: ImageGcRules = ImageGcRules()
    eviction: EvictionRules = EvictionRules()
    reads_own_settings: bool = True  # those under `nodeagent:`


OWN_RULES = Rules("nodeagent", "nodeagent's rules")
_KUBELET_RULES = Rules(
    "kubelet",
    "kubelet 1.34's rules",
    ImageGcRules(
        period=300,
        keeps_ages=False,
        sees_every_use=False,
        ages_from_first_sight=False,
        measures_freed_space=False,
        reclaims_every_image=True,
    ),
    EvictionRules(
        period=10,
        disks_wait_for_memory=True,
        stops_reclaiming_early=False,
        counts_dead_containers=False,
        ranks_by_images=False,
        evicts_for_any_threshold=True,
    ),
    reads_own_settings=False,
)
RULES = {rules.name: rules for rules in (OWN_RULES, _KUBELET_RULES)}
