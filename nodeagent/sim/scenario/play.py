"""Plays a scenario to the whole agent, on virtual time."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from nodeagent.agent.build import build_agent
from nodeagent.config.settings import Settings
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.quantity import format_bytes
from nodeagent.model.rules import RULES, Rules
from nodeagent.model.times import format_age
from nodeagent.sim.clock import run_simulated
from nodeagent.sim.scenario.controller import Controller
from nodeagent.sim.scenario.gauges import Gauges
from nodeagent.sim.scenario.model import OutsideFiles, Scenario
from nodeagent.sim.scenario.outcome import ScenarioOutcome
from nodeagent.sim.scenario.recorder import TimelineRecorder
from nodeagent.sim.scenario.stage import MOUNTPOINTS, Stage, for_simulation
from nodeagent.sim.scenario.units import clock_time
from nodeagent.waiting import Live

MAX_ENTRIES = 50_000
PROGRESS_STEPS = 500


def play(
    scenario: Scenario,
    settings: Settings,
    progress: Callable[[float], None],
    rules: Rules = RULES["nodeagent"],
) -> ScenarioOutcome:
    """`progress` is told the share that is done. Raises Refusal."""

    async def main() -> ScenarioOutcome:
        return await _Performance(scenario, for_simulation(settings), rules).run(progress)

    return run_simulated(main())


def _without_own(settings: Settings) -> tuple[Settings, list[str]]:
    """Without what only nodeagent reads, and the names of those that were set."""
    image_gc, eviction = settings.image_gc, settings.eviction
    given = {"nodeagent.keepImages": image_gc.keep, "nodeagent.evictStaticPods": eviction.evict_static_pods}
    rest = replace(
        settings, image_gc=replace(image_gc, keep=()), eviction=replace(eviction, evict_static_pods=False)
    )
    return rest, [name for name, value in given.items() if value]


class _Performance:
    def __init__(self, scenario: Scenario, settings: Settings, rules: Rules) -> None:
        self._scenario = scenario
        self._rules = rules
        self._settings, self._ignored = (settings, []) if rules.reads_own_settings else _without_own(settings)
        self._stage = Stage(scenario.machine)
        self._controller = Controller(self._stage, settings.node_name)
        self._recorder = TimelineRecorder(scenario, self._controller.runs, self._stage.clock)
        self._gauges = Gauges(self._stage, scenario.machine, settings)
        self._controller.on_failure = self._recorder.pod_failed
        self._controller.running.subscribe(self._count_pods)

    async def run(self, progress: Callable[[float], None]) -> ScenarioOutcome:
        scenario, gauges = self._scenario, self._gauges
        await self._stage.furnish(scenario.images.values(), scenario.images.get, self._settings)
        for name in self._ignored:
            message = f"{name} has no effect under {self._rules.title}"
            self._recorder.note("SettingIgnored", message, group=name, warning=True)
        jobs: list[Coroutine[Any, Any, None]] = [
            *map(gauges.follow_disk, gauges.disks),
            gauges.follow_memory(),
            *(self._keep_files(str(number), files) for number, files in enumerate(scenario.files)),
            self._hide_unseen_images(),
            self._bring_pods(),
            self._run_agent(),
        ]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            finished = await self._pass_time(progress)
            outcome, stopped_at = self._outcome(), self._stage.clock.elapsed()
            for task in tasks:
                task.cancel()
        if not finished:
            message = (
                f"the timeline has passed its limit of {MAX_ENTRIES} entries at {clock_time(stopped_at)}"
            )
            raise Refusal(
                Problem(message, "Shorten the scenario, or let its pods fail less often.", scenario.source)
            )
        return outcome

    async def _pass_time(self, progress: Callable[[float], None]) -> bool:
        for step in range(1, PROGRESS_STEPS + 1):
            await self._until(self._scenario.duration * step / PROGRESS_STEPS)
            progress(step / PROGRESS_STEPS)
            if len(self._recorder.timeline) > MAX_ENTRIES:
                return False
        return True

    async def _until(self, moment: float) -> None:
        await asyncio.sleep(moment - self._stage.clock.elapsed())

    async def _run_agent(self) -> None:
        for restart in self._scenario.restarts:
            if (lifetime := restart.at - self._stage.clock.elapsed()) > 0:  # else it is still down
                await self._one_life(lifetime)
                self._recorder.note(
                    "AgentRestart", f"The scenario stops the agent for {format_age(restart.down)}"
                )
            await self._until(restart.at + restart.down)
        await self._one_life(None)

    async def _one_life(self, seconds: float | None) -> None:
        agent = await build_agent(Live(self._settings), self._stage.seams, self._rules)
        core = agent.core
        stop_hearing = core.journal.subscribe(self._recorder.hear)
        core.conditions.subscribe(lambda: self._recorder.conditions(core.conditions.value))
        self._controller.attach(core)
        try:
            async with asyncio.timeout(seconds) as life:
                await agent.run()
        except TimeoutError:
            if not life.expired():
                raise
        finally:
            stop_hearing()
            self._controller.attach(None)
            self._recorder.conditions({})

    async def _hide_unseen_images(self) -> None:
        """From the round at the start. Without fixed rounds an image is seen as it comes."""
        unseen = [image.name for image in self._scenario.images.values() if image.unseen]
        if unseen and self._rules.image_gc.period:
            self._stage.runtime.leave_unlisted(unseen)
            await self._until(1)
            self._stage.runtime.leave_unlisted(())

    async def _bring_pods(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for run in self._scenario.pods:
                await self._until(run.start)
                tasks.create_task(self._controller.keep(run))

    async def _keep_files(self, name: str, files: OutsideFiles) -> None:
        await self._until(files.start)
        size = self._stage.occupy(files.disk, name, files.size)
        what = f"{format_bytes(size)} of other files on {MOUNTPOINTS[files.disk]}"
        self._recorder.note(
            "FilesWritten",
            f"The scenario writes {what}{', which fills it' * (size < files.size)}",
            group=files.disk,
        )
        await self._until(files.end)
        if files.end < self._scenario.duration:
            self._stage.occupy(files.disk, name, 0)
            self._recorder.note("FilesDeleted", f"The scenario deletes {what}", group=files.disk)

    def _count_pods(self) -> None:
        running = self._controller.running.value
        self._recorder.pods_running(running)
        self._gauges.record(self._gauges.pods, len(running))

    def _outcome(self) -> ScenarioOutcome:
        recorder, gauges = self._recorder, self._gauges
        return ScenarioOutcome(
            timeline=list(recorder.timeline),
            tallies=list(recorder.tallies),
            disks=list(gauges.disks.values()),
            memory=gauges.memory,
            pods=gauges.pods,
            pressure=recorder.pressure_until_now(),
            evictions=list(recorder.evictions),
            images=recorder.on_node.until_now(),
            image_uses=recorder.in_use.until_now(),
        )
