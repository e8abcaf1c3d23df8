"""The pods of a history, as a scenario plays them."""

import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from nodeagent.server.snapshot_answer import PodFacts
from nodeagent.sim.recording.growth import steady_growth
from nodeagent.sim.recording.history import NodeHistory, PodLife, Readings
from nodeagent.sim.scenario.from_snapshot import PodEntries, given
from nodeagent.sim.scenario.units import HOUR, spell_size, spell_time

STOP_SECONDS = 3.0  # a pod that is gone so soon after its end was deleted, and did not finish
MEMORY_NOISE = 0.01  # of what the pod uses
DISK_NOISE = 16 << 10


@dataclass(frozen=True)
class Ramp:
    """What a pod uses as its containers start, and gains each second."""

    first: float = 0
    growth: float = 0

    def after(self, seconds: float) -> float:
        return self.first + self.growth * max(0, seconds)


@dataclass(frozen=True)
class PlayedPod:
    facts: PodFacts
    repeats: bool  # it came during the recording
    start: float
    running_from: float
    finished: float | None
    end: float | None  # None: it stays; one that repeats, until its next coming
    memory: Ramp | None  # None: never measured
    written: Ramp

    @property
    def stays(self) -> bool:
        """From the scenario's start to its end."""
        return not self.repeats and self.end is None and self.finished is None


def played_pods(history: NodeHistory, families: Mapping[str, str]) -> list[PlayedPod]:
    """Without those that never had a container. `families` tells, by ID, which images are of a kind."""
    kinds: dict[tuple[str, str], list[PodLife]] = defaultdict(list)
    for life in history.pods:
        if image_ids := _image_ids(life, families):
            kinds[life.facts.namespace, families[image_ids[0]]].append(life)
    played = []
    for lives in kinds.values():
        ends = _ends(lives, history.length)
        measured = [life.memory.peak for life in lives if life.memory.points]
        usual = Ramp(statistics.median(measured)) if measured else None
        played += [_played(life, _image_ids(life, families), ends[life], usual) for life in lives]
    return sorted(played, key=lambda pod: (pod.repeats, pod.start, pod.facts.namespace, pod.facts.name))


def _image_ids(life: PodLife, known: Mapping[str, str]) -> tuple[str, ...]:
    """The latest first, since init containers come before the one that matters."""
    return tuple(image_id for image_id in reversed(life.created) if image_id in known)


def _ends(lives: list[PodLife], length: float) -> dict[PodLife, float | None]:
    """Pods of one kind. One that outlasts the recording goes on as did one that was there at its start.

    So the repeats join up, and neither pile pods up nor leave a hole.
    """
    ends: dict[PodLife, float | None] = {life: life.held_until if life.is_gone else None for life in lives}
    left = sorted(life.held_until for life in lives if life.start < 0 and life.is_gone)
    whole = [life.held_until - life.start for life in lives if life.start >= 0 and life.is_gone]
    for life in sorted(lives, key=lambda life: life.start):
        if life.start >= 0 and not life.is_gone:
            if left:
                ends[life] = length + left.pop(0)
            elif whole:
                ends[life] = max(length, life.start + statistics.median(whole))
    return ends


def _played(life: PodLife, image_ids: tuple[str, ...], end: float | None, usual: Ramp | None) -> PlayedPod:
    running_from = max(0, life.start, life.created[image_ids[0]])
    has_finished = life.finished is not None and (
        not life.is_gone or life.held_until - life.finished > STOP_SECONDS
    )
    stays = life.start < 0 and end is None and not has_finished
    memory_noise = max(1 << 20, MEMORY_NOISE * life.memory.peak)
    return PlayedPod(
        replace(life.facts, image_ids=image_ids),
        repeats=life.start >= 0,
        start=max(0, life.start),
        running_from=running_from,
        finished=life.finished if has_finished else None,
        end=end,
        memory=_ramp(life.memory, running_from, memory_noise, stays) if life.memory.points else usual,
        written=_ramp(life.written, running_from, DISK_NOISE, stays),
    )


def _ramp(readings: Readings, since: float, noise: float, stays: bool) -> Ramp:
    """It reaches the peak at the last reading. In a pod that `stays` for good, only steady growth counts."""
    if not (points := readings.points):
        return Ramp()
    (first_at, first), (last_at, last) = points[0], points[-1]
    growth = steady_growth(points, noise)
    if not (growth or stays) and last - first > noise and last_at > first_at:
        growth = (last - first) / (last_at - first_at)
    if not growth or last_at <= since:
        return Ramp(readings.peak)
    growth = min(growth, readings.peak / (last_at - since))
    return Ramp(readings.peak - growth * (last_at - since), growth)


def pod_entry(pod: PlayedPod, entries: PodEntries, lead_in: float, length: float) -> dict[str, Any]:
    """The recording starts `lead_in` after the scenario, and pods that were there already wait for it."""
    memory, written, waits = pod.memory or Ramp(), pod.written, 0 if pod.repeats else lead_in
    facts = replace(
        pod.facts,
        memory_bytes=max(0, int(memory.first - memory.growth * waits)),
        written_bytes=max(0, int(written.first - written.growth * waits)),
    )
    if pod.finished == 0:  # before the recording, so it must take no other pod's room
        facts = replace(facts, requests={}, limits={})
    keys = entries.entry(facts, pod.repeats)
    if pod.memory is None:
        del keys["memory"]
    if not facts.written_bytes:
        del keys["disk"]
    stays = None if pod.end is None else max(1, round(pod.end - pod.start + waits))
    runs = None if pod.finished is None else max(0, round(pod.finished - pod.running_from))
    at = spell_time(min(pod.start, length - 0.1)) if pod.repeats else None
    times = {"at": at, "for": stays and spell_time(stays)}
    return (
        given(name=keys["name"], **times)
        | keys
        | given(
            memoryGrowth=memory.growth and f"{spell_size(memory.growth * HOUR)}/h",
            diskGrowth=written.growth and f"{spell_size(written.growth * HOUR)}/h",
            finishAfter=None if runs is None else spell_time(runs + (waits if runs else 0)),
        )
    )
