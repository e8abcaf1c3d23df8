"""Carries out a plan. This is the only code that removes an image."""

from collections.abc import Sequence
from typing import get_args

from msgspec import Struct
from prometheus_client import CollectorRegistry, Counter

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.runtime import Runtime
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.holds import ImageHolds
from nodeagent.images.layout import disk_at
from nodeagent.images.plan import (
    Cause,
    FreeSpaceGoal,
    ImageGcPlan,
    ImageRemoval,
    judge,
    space_step,
    unmet_after,
)
from nodeagent.images.records import ImageRecords
from nodeagent.images.reports import subject_of
from nodeagent.images.survey import ImageSurveyor
from nodeagent.journal import Journal
from nodeagent.model.causes import ImageRemoved
from nodeagent.model.rules import ImageGcRules
from nodeagent.waiting import Live

REFUSAL_RETRY_SECONDS = 60.0  # after a refused removal, or records that could not be written


class RemovalResult(Struct, frozen=True):
    removed: list[ImageRemoval]
    failed: list[tuple[ImageRemoval, str]]
    unmet: list[tuple[FreeSpaceGoal, int]]  # with the bytes that are still missing


class Remover:
    def __init__(
        self,
        runtime: Runtime,
        host: Host,
        holds: ImageHolds,
        surveyor: ImageSurveyor,
        records: ImageRecords,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        registry: CollectorRegistry,
        rules: ImageGcRules,
    ) -> None:
        self._runtime = runtime
        self._host = host
        self._holds = holds
        self._surveyor = surveyor
        self._records = records
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._rules = rules
        self._refused: dict[str, tuple[float, str]] = {}  # by image: when to try again, and the error
        self._removals = Counter(
            "kubelet_image_garbage_collected_total",
            "Images removed by garbage collection, for their age or for disk space.",
            ["reason"],
            registry=registry,
        )
        for cause in get_args(Cause):
            self._removals.labels(cause)

    async def carry_out(self, plan: ImageGcPlan, backs_off: bool) -> RemovalResult:
        """A refused removal is recorded and passed over. Failing to look ends the round.

        With `backs_off`, one that was refused lately is not asked for again yet.
        """
        now = self._clock.monotonic()
        self._refused = {key: each for key, each in self._refused.items() if backs_off and now < each[0]}
        result = RemovalResult([], [], [])
        for step in plan.expired:
            await self._attempt(step, result)
        for decision in plan.spare:
            if not (unmet := await self._unmet(plan.goals, result)):
                return result
            await self._attempt(space_step(decision, unmet[0][0]), result)
        result.unmet.extend(await self._unmet(plan.goals, result))
        return result

    async def _unmet(
        self, goals: Sequence[FreeSpaceGoal], result: RemovalResult
    ) -> list[tuple[FreeSpaceGoal, int]]:
        if not self._rules.measures_freed_space:
            # The kubelet's figure of the disk is older than the round, and it counts no removal for age.
            freed = sum(step.decision.image.size for step in result.removed if step.cause == "space")
            return unmet_after(goals, freed)
        unmet = []
        for goal in goals:
            disk = await disk_at(self._host, goal.watched.path)
            if not goal.is_met(disk):
                unmet.append((goal, goal.missing(disk)))
        return unmet

    async def _attempt(self, step: ImageRemoval, result: RemovalResult) -> None:
        image = step.decision.image
        if refused := self._refused.get(image.key):
            result.failed.append((step, refused[1]))
            return
        facts = await self._surveyor.recheck(image)
        if facts is None or facts.record != step.decision.record:
            return
        policy, started = self._settings.value.image_gc, self._records.rounds.started
        state = judge(facts, policy, self._clock.monotonic(), self._rules, started).state
        if state not in ("Expired", step.decision.state):
            return
        subject = subject_of(image)
        try:
            with self._holds.removing(image.id):
                await self._runtime.remove_image(image.id, image.handler)
        except Unavailable:
            raise
        except RuntimeFailure as failure:
            self._journal.warning(subject, "ImageGCFailed", f"Cannot remove {subject.name}: {failure}")
            result.failed.append((step, str(failure)))
            self._refused[image.key] = self._clock.monotonic() + REFUSAL_RETRY_SECONDS, str(failure)
            return
        self._records.forget([image.key])
        self._removals.labels(step.cause).inc()
        removed = ImageRemoved(subject.name, step.trigger, step.reason, image.handler)
        self._journal.normal(subject, "ImageRemoved", removed)
        result.removed.append(step)
