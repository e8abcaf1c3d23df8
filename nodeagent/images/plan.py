"""Which images go, in which order, and why the others stay. Pure: facts, settings and the time come in."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.config.settings import ImageGcSettings
from nodeagent.cri.state import Image
from nodeagent.host.seam import Disk
from nodeagent.images.records import ImageRecord
from nodeagent.model.causes import RemovalTrigger
from nodeagent.model.quantity import format_bytes
from nodeagent.model.rules import OWN_RULES, ImageGcRules
from nodeagent.model.times import format_age

Protected = Literal["SandboxImage", "InUse", "Wanted", "Pinned", "Kept", "AwaitingPods"]
State = Literal[Protected, "TooYoung", "Unused", "Expired"]
Cause = Literal["age", "space"]

_SHORTFALL_GROUPS: dict[State, str] = {
    "InUse": "in use",
    "Wanted": "in use",
    "SandboxImage": "for sandboxes",
    "Pinned": "pinned",
    "Kept": "kept by keepImages",
    "TooYoung": "too young",
    "AwaitingPods": "kept until every pod source has reported",
}


class Protection(Struct, frozen=True):
    state: Protected
    reason: str


class ImageFacts(Struct, frozen=True, gc=False):
    image: Image
    record: ImageRecord
    protection: Protection | None = None


class WatchedDisk(Struct, frozen=True):
    path: str
    disk: Disk
    holds: Literal["images", "content"]
    image_bytes: int  # roughly what the runtime keeps on it


class ImageDecision(Struct, frozen=True, gc=False):
    image: Image
    record: ImageRecord
    state: State
    reason: str
    expires_at: float | None = None  # monotonic; None unless it is ageing towards a maximum age


class FreeSpaceGoal(Struct, frozen=True):
    """Free space to reach on one disk."""

    watched: WatchedDisk
    available: int
    reason: str
    inodes_free: int = 0
    trigger: RemovalTrigger = "highMark"

    def missing(self, disk: Disk) -> int:
        """In bytes."""
        return max(0, self.available - disk.available)

    def is_met(self, disk: Disk) -> bool:
        return not self.missing(disk) and disk.inodes_free >= self.inodes_free


class ImageRemoval(Struct, frozen=True, gc=False):
    decision: ImageDecision
    trigger: RemovalTrigger
    reason: str

    @property
    def cause(self) -> Cause:
        return "age" if self.trigger == "age" else "space"


class ImageGcPlan(Struct, frozen=True):
    decisions: tuple[ImageDecision, ...]  # longest idle first
    expired: tuple[ImageRemoval, ...]  # all of these go
    spare: tuple[ImageDecision, ...]  # then these, in order, while a goal is unmet
    goals: tuple[FreeSpaceGoal, ...]
    next_due: float  # when the passing of time alone changes this plan; may be infinite


def plan(
    images: Iterable[ImageFacts],
    goals: Sequence[FreeSpaceGoal],
    policy: ImageGcSettings,
    now: float,
    rules: ImageGcRules = OWN_RULES.image_gc,
    started: float = -math.inf,
) -> ImageGcPlan:
    """`started` is when this run of the agent began."""
    decisions = sorted(
        (judge(facts, policy, now, rules, started) for facts in images),
        key=lambda each: (
            each.record.in_use,
            _idle_since(each.record, rules),
            each.record.first_seen.uptime,
            each.image.id,
        ),
    )
    deadlines = [
        each.expires_at for each in decisions if each.expires_at is not None and each.state != "Expired"
    ]
    if goals:
        deadlines += [
            each.record.first_seen.uptime + policy.minimum_age
            for each in decisions
            if each.state == "TooYoung"
        ]
    return ImageGcPlan(
        decisions=tuple(decisions),
        expired=tuple(
            ImageRemoval(each, "age", each.reason) for each in decisions if each.state == "Expired"
        ),
        spare=tuple(each for each in decisions if each.state == "Unused"),
        goals=tuple(goals),
        next_due=min(deadlines, default=math.inf),
    )


def with_undated(planned: ImageGcPlan, undated: Collection[str]) -> ImageGcPlan:
    """Before a pod is evicted, an image of unknown age goes too, as under a kubelet that has just started."""
    reason = "unused since the agent started"
    more = (
        replace(each, reason=reason)
        for each in planned.decisions
        if each.state == "TooYoung" and each.image.key in undated
    )
    return replace(planned, spare=(*planned.spare, *more))


def _idle_since(record: ImageRecord, rules: ImageGcRules) -> float:
    return record.idle_since if record.last_used or rules.ages_from_first_sight else -math.inf


def judge(
    facts: ImageFacts,
    policy: ImageGcSettings,
    now: float,
    rules: ImageGcRules = OWN_RULES.image_gc,
    started: float = -math.inf,
) -> ImageDecision:
    image, record = facts.image, facts.record
    if facts.protection:
        return ImageDecision(image, record, facts.protection.state, facts.protection.reason)
    adult_at = record.first_seen.uptime + policy.minimum_age
    if math.isfinite(since := _idle_since(record, rules)):
        expiry = max(adult_at, since + policy.maximum_age)
        idle = f"{'unused for' if record.last_used else 'never used in'} {format_age(now - since)}"
    else:  # only the wait after a start holds it back, and the minimum age does not
        expiry = started + policy.maximum_age
        idle = f"seen in use by no round since the start, {format_age(now - started)} ago"
    expires_at = expiry if policy.maximum_age else None
    if expires_at is not None and now >= expires_at:
        reason = f"{idle}, and imageMaximumGCAge is {format_age(policy.maximum_age)}"
        return ImageDecision(image, record, "Expired", reason, expires_at)
    if now < adult_at:
        reason = f"younger than imageMinimumGCAge ({format_age(policy.minimum_age)})"
        return ImageDecision(image, record, "TooYoung", reason, expires_at)
    return ImageDecision(image, record, "Unused", idle, expires_at)


def used_percent(disk: Disk) -> int:
    """Rounded up, as the kubelet does: 84.1% has reached a threshold of 85."""
    return 100 - min(disk.available, disk.capacity) * 100 // disk.capacity if disk.capacity else 0


def collects_for_space(policy: ImageGcSettings) -> bool:
    """The kubelet runs no rounds at all with a high threshold of 100 and no maximum age."""
    return policy.high_percent < 100 or policy.maximum_age > 0


def is_over(disk: Disk, policy: ImageGcSettings) -> bool:
    return collects_for_space(policy) and disk.capacity > 0 and used_percent(disk) >= policy.high_percent


def goals_for(disks: Iterable[WatchedDisk], policy: ImageGcSettings) -> list[FreeSpaceGoal]:
    return [
        FreeSpaceGoal(
            watched,
            watched.disk.capacity * (100 - policy.low_percent) // 100,
            f"{watched.disk.mountpoint} was {used_percent(watched.disk)}% full (high threshold"
            f" {policy.high_percent}%, low {policy.low_percent}%)",
        )
        for watched in disks
        if is_over(watched.disk, policy)
    ]


def space_step(decision: ImageDecision, goal: FreeSpaceGoal) -> ImageRemoval:
    return ImageRemoval(decision, goal.trigger, f"{goal.reason}; {decision.reason}")


def rehearse(planned: ImageGcPlan) -> tuple[list[ImageRemoval], list[tuple[FreeSpaceGoal, int]]]:
    """The steps, and the bytes each unmet goal would lack, if every image freed its listed size."""
    steps = list(planned.expired)
    freed = sum(step.decision.image.size for step in steps)
    for decision in planned.spare:
        if not (goals := unmet_after(planned.goals, freed)):
            break
        steps.append(space_step(decision, goals[0][0]))
        freed += decision.image.size
    return steps, unmet_after(planned.goals, freed)


def unmet_after(goals: Iterable[FreeSpaceGoal], freed: int) -> list[tuple[FreeSpaceGoal, int]]:
    """With the bytes that each would still lack."""
    return [(goal, left) for goal in goals if (left := goal.missing(goal.watched.disk) - freed) > 0]


def explain_shortfall(goal: FreeSpaceGoal, missing: int, decisions: Iterable[ImageDecision]) -> str:
    sizes: dict[str, list[int]] = defaultdict(list)
    for decision in decisions:
        if decision.state in _SHORTFALL_GROUPS:
            sizes[_SHORTFALL_GROUPS[decision.state]].append(decision.image.size)
    groups = [f"{len(group)} {name} ({format_bytes(sum(group))})" for name, group in sorted(sizes.items())]
    amount = f"{format_bytes(missing)} more" if missing else "More inodes"
    text = f"{goal.reason}. {amount} must be freed, but no further image can go."
    if groups:
        text += f" Images that stay: {', '.join(groups)}."
    other = max(0, goal.watched.disk.used - goal.watched.image_bytes)
    return f"{text} About {format_bytes(other)} of that disk is not images."
