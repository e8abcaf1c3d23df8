"""Image garbage collection: survey, plan, carry out, and sleep until something could have changed."""

import asyncio
import contextlib
import math
import sys
from typing import NoReturn

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, Gauge

from nodeagent.backoff import Backoff
from nodeagent.config.settings import ImageGcSettings, Settings
from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.state import Change, Image
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.holds import ImageHolds
from nodeagent.images.layout import LayoutFinder, disk_at
from nodeagent.images.plan import (
    FreeSpaceGoal,
    ImageFacts,
    ImageGcPlan,
    WatchedDisk,
    explain_shortfall,
    goals_for,
    is_over,
    plan,
    rehearse,
    with_undated,
)
from nodeagent.images.records import ImageRecords
from nodeagent.images.remover import REFUSAL_RETRY_SECONDS, RemovalResult, Remover
from nodeagent.images.reports import (
    DiskReport,
    ImageReport,
    ImagesReport,
    RemovalReport,
    RoundReport,
    subject_of,
)
from nodeagent.images.round_events import RoundEvents
from nodeagent.images.survey import ImageGcWarning, ImageSurvey, ImageSurveyor
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.rules import OWN_RULES, ImageGcRules
from nodeagent.model.times import rfc3339
from nodeagent.waiting import Live, Wakeup

REST_SECONDS = 2.0  # between rounds, so that a burst of changes costs few of them
RETRY_SECONDS = 10.0  # after failing to look; it doubles while that lasts
LAST_RETRY_SECONDS = 300.0
# Uptime since the last save is lost in a power cut. Saving this often bounds the delay that causes.
CHECKPOINTS_PER_MAXIMUM_AGE = 20
SHORTEST_CHECKPOINT = 60.0


class ImageCollector:
    def __init__(
        self,
        runtime: Runtime,
        view: RuntimeView,
        host: Host,
        holds: ImageHolds,
        layouts: LayoutFinder,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        registry: CollectorRegistry,
        rules: ImageGcRules = OWN_RULES.image_gc,
    ) -> None:
        self._view = view
        self._host = host
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._holds = holds
        self._records = ImageRecords(host, clock, journal, settings.value.state_dir, rules)
        self._rules = rules
        self.next_reclaimable = math.inf  # when an image that the last reclaim left is old enough
        self._surveyor = ImageSurveyor(runtime, view, host, holds, layouts, settings, self._records, rules)
        # Only the remover is given a runtime that can be changed, and an observer has no remover.
        self._remover = (
            None
            if settings.value.mode == "observe"
            else Remover(
                runtime, host, holds, self._surveyor, self._records, settings, clock, journal, registry, rules
            )
        )
        self._shortfall = Gauge(
            "nodeagent_image_gc_shortfall_bytes",
            "How far the last image garbage collection fell short of its goals.",
            registry=registry,
        )
        self._one_round = asyncio.Lock()
        self._wakeup = Wakeup()
        self._is_round_due = True
        self._is_at_ease = False  # the last round left no goal, failure or warning that a pod could change
        self._idle: tuple[tuple[ImageFacts, ...], ImageGcPlan] | None = None  # facts that left nothing to do
        self._warnings: tuple[ImageGcWarning, ...] = ()
        self._events = RoundEvents(journal)
        self._foretold: set[str] = set()  # IDs of the images that an observer has named
        view.subscribe(self._on_hint)
        self._surveyor.subscribe(self._wakeup.set)
        for source in (view.info, view.error, settings):
            source.subscribe(self._ask_for_round)

    @property
    def awaits_pods(self) -> bool:
        """No image goes until every pod source has reported."""
        return not self._holds.complete

    async def run(self) -> NoReturn:
        backoff = Backoff(RETRY_SECONDS, LAST_RETRY_SECONDS)
        while True:
            await self._view.connected()
            try:
                deadline, disks = await self._scheduled_round()
                backoff.reset()
            except (RuntimeFailure, OSError) as error:
                if not isinstance(error, Unavailable):  # an outage is reported once, elsewhere
                    self._journal.warning(NODE, "ImageGCFailed", f"Image garbage collection failed: {error}")
                deadline, disks = self._clock.monotonic() + backoff.next(), ()
            await asyncio.sleep(REST_SECONDS)
            await self._sleep(deadline, disks)
            await self._records.rounds.wait()

    async def keepers(self) -> dict[Image, set[str]]:
        """See `ImageSurveyor.keepers`. Raises RuntimeFailure."""
        return await self._surveyor.keepers()

    async def report(self) -> ImagesReport:
        """Raises RuntimeFailure, as do `collect` and `reclaim`; those two also OSError."""
        survey = await self._surveyor.survey()
        planned = self._plan(survey)
        if self._records.unsaved:
            self._ask_for_round()
        policy, now, wall = self._settings.value.image_gc, self._clock.monotonic(), self._clock.wall()
        shortfalls = _shortfalls(planned, rehearse(planned)[1]) if not planned.spare else ()
        return ImagesReport(
            time=rfc3339(wall),
            observe_only=self._remover is None,
            layout=survey.layout.kind if survey.layout else "",
            layout_reason=survey.layout.reason if survey.layout else "",
            minimum_age_seconds=policy.minimum_age,
            maximum_age_seconds=policy.maximum_age,
            disks=tuple(DiskReport.of(watched, policy) for watched in survey.disks),
            images=tuple(ImageReport.of(decision, now, wall) for decision in planned.decisions),
            warnings=(*(warning.message for warning in survey.warnings), *shortfalls),
        )

    async def collect(self, dry_run: bool) -> RoundReport:
        """Run a round now, by the same rules as any other. An observer's round is always dry."""
        async with self._one_round:
            survey = await self._surveyor.survey()
            return await self._requested_round(survey, self._plan(survey), dry_run)

    async def reclaim(self, path: str, available: int, reason: str, inodes_free: int = 0) -> RoundReport:
        """Remove images, whatever the thresholds, until `path`'s disk has that many bytes and inodes free.

        Every protection holds, and the minimum age if it is known. A disk without images gives no goal.
        """
        device = (await disk_at(self._host, path)).device
        if self._rules.reclaims_every_image:
            available, reason = sys.maxsize, f"{reason}, so every unused image goes"
        async with self._one_round:
            survey = await self._surveyor.survey()
            goals = [
                FreeSpaceGoal(w, available, reason, inodes_free, "eviction")
                for w in survey.disks
                if w.disk.device == device
            ]
            policy = self._settings.value.image_gc
            if self._rules.period:  # ages wait for a round
                policy = replace(policy, maximum_age=0)
            planned = self._plan_for(survey, goals, policy)
            self.next_reclaimable = planned.next_due
            return await self._requested_round(
                survey, with_undated(planned, self._records.undated), dry_run=False
            )

    async def flush(self) -> None:
        """Save the records for a clean exit, so that the uptime until now counts after a reboot."""
        self._surveyor.note_latest_uses()
        await self._records.save()

    def _on_hint(self, change: Change) -> None:
        if change.topic == "images":
            self._ask_for_round()

    def _ask_for_round(self) -> None:
        self._is_round_due = True
        self._wakeup.set()

    def _plan(self, survey: ImageSurvey) -> ImageGcPlan:
        policy = self._settings.value.image_gc
        return self._plan_for(survey, goals_for(survey.disks, policy), policy)

    def _plan_for(
        self, survey: ImageSurvey, goals: list[FreeSpaceGoal], policy: ImageGcSettings
    ) -> ImageGcPlan:
        now, started = self._clock.monotonic(), self._records.rounds.started
        return plan(survey.images, goals, policy, now, self._rules, started)

    def _scheduled_plan(self, survey: ImageSurvey) -> ImageGcPlan:
        """Judging thousands of images takes long, and most rounds find what the last one did."""
        if self._idle and not goals_for(survey.disks, self._settings.value.image_gc):
            facts, planned = self._idle
            if facts is survey.images and self._clock.monotonic() < planned.next_due:
                return planned
        planned = self._plan(survey)
        self._idle = None if planned.expired or planned.goals else (survey.images, planned)
        return planned

    async def _scheduled_round(self) -> tuple[float, tuple[WatchedDisk, ...]]:
        """Returns when the next round is due, and the disks as this one found them."""
        self._is_round_due = self._is_at_ease = False
        async with self._one_round:
            survey = await self._surveyor.survey(fresh=False)
            planned = self._scheduled_plan(survey)
            self._tell_warnings(survey.warnings)
            result = await self._carry_out(planned, dry_run=False, backs_off=True)
            if self._remover is None:
                self._tell_what_would_go(result)
            elif self._holds.complete:
                self._shortfall.set(sum(missing for _, missing in result.unmet))
                maximum_age = self._settings.value.image_gc.maximum_age
                self._events.tell(planned, result, maximum_age, self._clock.monotonic())
            if self._clock.monotonic() >= self._checkpoint_at(planned):
                await self._records.save()
        wait = math.inf
        if survey.layout is None:
            wait = RETRY_SECONDS
        elif result.failed or self._records.unsaved:
            wait = REFUSAL_RETRY_SECONDS
        self._is_at_ease = math.isinf(wait) and not (planned.goals or planned.expired or survey.warnings)
        deadlines = planned.next_due, self._checkpoint_at(planned), self._events.repeat_at
        return min(*deadlines, self._clock.monotonic() + wait), survey.disks

    async def _requested_round(self, survey: ImageSurvey, planned: ImageGcPlan, dry_run: bool) -> RoundReport:
        self._ask_for_round()  # this survey may have seen what the loop has not
        result = await self._carry_out(planned, dry_run)
        dry_run = dry_run or self._remover is None
        disks = [replace(watched, disk=await disk_at(self._host, watched.path)) for watched in survey.disks]
        freed = sum(w.disk.available for w in disks) - sum(w.disk.available for w in survey.disks)
        return RoundReport(
            dry_run=dry_run,
            observe_only=self._remover is None,
            removed=tuple(map(RemovalReport.of, result.removed)),
            failed=tuple(RemovalReport.of(step, error) for step, error in result.failed),
            remaining=len(planned.decisions) - len(result.removed),
            freed_bytes=max(0, freed) if result.removed and not dry_run else 0,
            disks=tuple(DiskReport.of(watched, self._settings.value.image_gc) for watched in disks),
            shortfalls=_shortfalls(planned, result.unmet),
            warnings=tuple(warning.message for warning in survey.warnings),
        )

    async def _carry_out(self, planned: ImageGcPlan, dry_run: bool, backs_off: bool = False) -> RemovalResult:
        await self._save_changes()
        if dry_run or self._remover is None:
            steps, unmet = rehearse(planned)
            return RemovalResult(steps, [], unmet)
        result = await self._remover.carry_out(planned, backs_off)
        if result.removed:
            self._ask_for_round()  # a quiet one, so that the disks are watched from a true starting point
            await self._save_changes()
        return result

    async def _save_changes(self) -> None:
        if self._records.unsaved:
            await self._records.save()

    def _checkpoint_at(self, planned: ImageGcPlan) -> float:
        is_ageing = any(each.expires_at is not None and each.state != "Expired" for each in planned.decisions)
        return self._next_checkpoint() if is_ageing and self._rules.keeps_ages else math.inf

    def _next_checkpoint(self) -> float:
        share = self._settings.value.image_gc.maximum_age / CHECKPOINTS_PER_MAXIMUM_AGE
        return self._records.saved_at + max(SHORTEST_CHECKPOINT, share)

    async def _sleep(self, deadline: float, disks: tuple[WatchedDisk, ...]) -> None:
        async with asyncio.TaskGroup() as tasks:
            watchers = [tasks.create_task(self._watch(watched), name="image-disk") for watched in disks]
            await self._follow_uses(deadline)
            for watcher in watchers:
                watcher.cancel()

    async def _follow_uses(self, deadline: float) -> None:
        """Until a round is due. A pod that comes or goes as a rule changes only its own images' records."""
        while True:
            await self._wakeup.wait(None if math.isinf(deadline) else deadline - self._clock.monotonic())
            if self._is_round_due or not self._is_at_ease or self._clock.monotonic() >= deadline:
                return
            if (records := self._surveyor.note_changed_uses()) is None:
                return
            await self._save_changes()
            maximum_age = self._settings.value.image_gc.maximum_age
            if maximum_age and (idle_since := [each.idle_since for each in records if not each.in_use]):
                deadline = min(deadline, min(idle_since) + maximum_age, self._next_checkpoint())
            if self._records.unsaved:
                self._is_at_ease = False
                deadline = min(deadline, self._clock.monotonic() + REFUSAL_RETRY_SECONDS)
            await asyncio.sleep(REST_SECONDS)

    async def _watch(self, watched: WatchedDisk) -> None:
        """Wake the loop when the disk crosses the high threshold, either way."""
        policy = self._settings.value.image_gc
        was_over = is_over(watched.disk, policy)
        with contextlib.suppress(OSError):  # the next round reports it
            await self._host.usage.wait_for_disk(watched.path, lambda disk: is_over(disk, policy) != was_over)
        self._ask_for_round()

    def _tell_warnings(self, warnings: tuple[ImageGcWarning, ...]) -> None:
        for warning in warnings:
            if warning not in self._warnings:
                self._journal.warning(NODE, warning.reason, warning.message)
        self._warnings = warnings

    def _tell_what_would_go(self, result: RemovalResult) -> None:
        for step in result.removed:
            subject = subject_of(step.decision.image)
            if subject.uid not in self._foretold:
                self._journal.normal(subject, "WouldRemove", f"Would remove {subject.name}: {step.reason}")
        self._foretold = {step.decision.image.id for step in result.removed}


def _shortfalls(planned: ImageGcPlan, unmet: list[tuple[FreeSpaceGoal, int]]) -> tuple[str, ...]:
    return tuple(explain_shortfall(goal, missing, planned.decisions) for goal, missing in unmet)
