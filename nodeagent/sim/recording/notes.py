"""What a user should know before trusting a recorded scenario."""

from collections.abc import Iterator, Mapping, Sequence

from nodeagent.config.spelling import printable
from nodeagent.model.times import format_age
from nodeagent.sim.recording.disks import OtherUse
from nodeagent.sim.recording.history import NodeHistory
from nodeagent.sim.recording.pods import PlayedPod
from nodeagent.sim.scenario.model import DiskName
from nodeagent.sim.scenario.units import HOUR, spell_time


def filling(
    history: NodeHistory, others: Mapping[DiskName, OtherUse], pods: Sequence[PlayedPod], duration: float
) -> Iterator[str]:
    """Such growth decides a run whatever its settings, so the user should judge whether it is real."""
    staying = {f"pod {printable(pod.facts.name)}": pod for pod in pods if pod.stays}
    memory = history.node.memory
    growths = {name: pod.memory.growth for name, pod in staying.items() if pod.memory}
    yield from _fills("memory", memory.capacity_bytes - memory.used_bytes, growths, duration)
    for disk, other in others.items():
        growths = {name: pod.written.growth for name, pod in staying.items() if disk == history.writable_disk}
        growths["the entry under files"] = other.growth
        yield from _fills(disk, history.capacity(disk) - other.base, growths, duration)


def _fills(what: str, room: float, growths: Mapping[str, float], duration: float) -> Iterator[str]:
    if (total := sum(growths.values())) * duration > max(0, room):
        hours = max(1, round(room / total / HOUR))
        yield (
            f"Steady growth alone would fill {what} after about {format_age(hours * HOUR)}, and most of it is"
            f" that of {max(growths, key=growths.__getitem__)}. If that stops on the real node, edit it."
        )


def missed(history: NodeHistory, pods_played: int) -> Iterator[str]:
    if history.gaps:
        away = spell_time(round(sum(until - since for since, until in history.gaps)))
        yield (
            f"The node was out of sight for {away} in all, first at {spell_time(round(history.gaps[0][0]))}."
            " What both came and went meanwhile is missing."
        )
    if left_out := len(history.pods) - pods_played:
        yield f"Pods that never got a container are left out: {left_out}."
    if not history.changes and all(life.start < 0 for life in history.pods):
        yield "No pod or image came during the recording, so little happens. Record for longer."
