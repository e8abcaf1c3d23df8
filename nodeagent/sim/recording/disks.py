"""What a disk held beside images and pods: the measured use, less what the scenario's own will take."""

import bisect
import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nodeagent.sim.recording.growth import steady_growth
from nodeagent.sim.recording.history import NodeHistory
from nodeagent.sim.recording.images import ImageStep
from nodeagent.sim.recording.pods import PlayedPod
from nodeagent.sim.scenario.model import DiskName

SETTLE_SECONDS = 2.0  # by which the disk may be ahead of a listing, or behind it
PRECISION = 0.0025  # of the disk's size
MOST_FILES = 100
GROWTH_NOISE = 0.0001  # of the disk's size
COST_NOISE = 0.03  # of the bytes by which images grew, whose cost on disk is an estimate

Piece = tuple[float, float, float, float]  # from when, until when, how large, and the growth each second


@dataclass(frozen=True)
class OtherUse:
    base: float
    growth: float  # each second
    files: list[tuple[float, float, float]]  # from when, until when, and how large


def cost_on_disk(history: NodeHistory, steps: Sequence[ImageStep], pods: Sequence[PlayedPod]) -> float | None:
    """How many bytes the disk gained or lost for each listed byte. None if no image came or went."""
    times, used = history.times, history.used[history.image_disk]
    written = _total(times, _written(history, history.image_disk, pods, 0))
    bursts: list[list[float]] = []  # steps that overlap are measured together
    for step in sorted(steps, key=lambda step: step.began):
        since, until = min(step.began, step.change.after), step.change.by
        if bursts and since < bursts[-1][1]:
            bursts[-1][1:] = max(until, bursts[-1][1]), bursts[-1][2] + step.size
        else:
            bursts.append([since, until, step.size])
    costs = []
    for since, until, size in bursts:
        first, last = max(0, bisect.bisect_right(times, since) - 1), bisect.bisect_left(times, until)
        last = min(last + (size < 0), len(times) - 1)  # containerd frees space a moment later
        if size and (cost := (used[last] - written[last] - used[first] + written[first]) / size) > 0:
            costs.append((cost, abs(size)))
    # The median by bytes: a large image decides more, and what a pod writes meanwhile blurs it less.
    costs.sort()
    reached = list(itertools.accumulate(size for _, size in costs))
    return costs[bisect.bisect_left(reached, reached[-1] / 2)][0] if costs else None


def other_use(
    history: NodeHistory,
    disk: DiskName,
    pods: Sequence[PlayedPod],
    steps: Sequence[ImageStep],
    at_start: float,
    cost: float,
) -> OtherUse:
    """`at_start` is what images took of this disk, and each of `steps` changed that at that `cost`."""
    times, capacity = history.times, history.capacity(disk)

    def rest(slack: float) -> list[float]:
        """With images and pods taken to have come earlier and gone later by `slack`, or the reverse."""
        pieces = _written(history, disk, pods, slack)
        for step in steps:
            is_early = (slack > 0) == (step.size > 0)
            moment = step.began - abs(slack) if is_early and slack else step.change.by + abs(slack)
            pieces.append((moment, math.inf, step.size * cost, 0))
        taken = _total(times, pieces)
        return [used - at_start - each for used, each in zip(history.used[disk], taken, strict=True)]

    least, likely, most = rest(SETTLE_SECONDS), rest(0), rest(-SETTLE_SECONDS)
    noise = GROWTH_NOISE * capacity + COST_NOISE * cost * abs(sum(step.size for step in steps))
    growth = steady_growth(list(zip(times, most, strict=True)), noise)
    bounds = [
        (at, low - growth * at, value - growth * at, high - growth * at)
        for at, low, value, high in zip(times, least, likely, most, strict=True)
    ]
    tolerance = PRECISION * capacity
    while True:
        levels = _levels(bounds, tolerance)
        # On a disk that is full, rounding must not leave the first images without room.
        base = max(0, min((1 - 4 * PRECISION) * capacity - at_start, *(level for _, level in levels)))
        if len(files := _stacked(levels, base, history.length, tolerance)) <= MOST_FILES:
            return OtherUse(base, growth, files)
        tolerance *= 1.5


def _written(history: NodeHistory, disk: DiskName, pods: Iterable[PlayedPod], slack: float) -> list[Piece]:
    if disk != history.writable_disk:
        return []
    pieces: list[Piece] = []
    for pod in pods:
        since = pod.running_from - slack if pod.repeats else 0
        until = math.inf if pod.end is None else pod.end + slack
        rests = min(until, max(since, math.inf if pod.finished is None else pod.finished))
        pieces.append((since, rests, pod.written.first, pod.written.growth))
        if rests < until:
            pieces.append((rests, until, pod.written.after(rests - since), 0))
    return pieces


def _total(times: Sequence[float], pieces: Iterable[Piece]) -> list[float]:
    """Their sum at each of `times`."""
    sizes, slopes = [0.0] * (len(times) + 1), [0.0] * (len(times) + 1)
    for since, until, size, growth in pieces:
        if since < until:
            for moment, sign in ((since, 1), (until, -1)):
                index = bisect.bisect_left(times, moment)
                sizes[index] += sign * (size - growth * since)
                slopes[index] += sign * growth
    sums = zip(times, itertools.accumulate(sizes), itertools.accumulate(slopes), strict=False)
    return [size + slope * at for at, size, slope in sums]


def _levels(
    bounds: Iterable[tuple[float, float, float, float]], tolerance: float
) -> list[tuple[float, float]]:
    """As few steps as stay within each moment's bounds: from when, and how high."""
    runs: list[tuple[float, list[float], list[float]]] = []
    for at, low, value, high in bounds:
        if not runs or low - tolerance > runs[-1][2][1] or high + tolerance < runs[-1][2][0]:
            runs.append((at, [], [-math.inf, math.inf]))
        _, values, room = runs[-1]
        values.append(value)
        room[:] = max(room[0], low - tolerance), min(room[1], high + tolerance)
    return [(at, min(max(statistics.median(values), low), high)) for at, values, (low, high) in runs]


def _stacked(
    levels: Iterable[tuple[float, float]], base: float, length: float, least: float
) -> list[tuple[float, float, float]]:
    """Files that add up to those steps. The last to be written is the first to go."""
    files, height = [], base
    held: list[tuple[float, float]] = []  # since when, and on top of how much
    for at, level in (*levels, (length, base)):
        while held and height > level:
            since, floor = held[-1]
            files.append((since, at, height - max(floor, level)))
            if (height := max(floor, level)) == floor:
                held.pop()
        if level > height:
            held.append((at, height))
            height = level
    return sorted(file for file in files if file[2] >= least / 2 and file[1] > file[0])
