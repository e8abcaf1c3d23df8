"""Turns the agent's journal into a timeline and tallies. It explains nothing itself."""

from collections import Counter
from collections.abc import Mapping

from nodeagent.model.causes import (
    ContainerExited,
    ImageRemoved,
    PressureEviction,
    PullFailed,
    ThresholdCrossed,
)
from nodeagent.model.event import NODE, Event, Subject
from nodeagent.model.image_reference import repository_of
from nodeagent.model.pod_view import PodView
from nodeagent.model.quantity import format_bytes
from nodeagent.model.times import format_age
from nodeagent.sim.clock import SimClock
from nodeagent.sim.registry import Layer
from nodeagent.sim.scenario.model import PodRun, Scenario, ScenarioImage
from nodeagent.sim.scenario.outcome import Span, Tally, TimelineEntry

# Every pod has these, and they would bury the decisions.
_ROUTINE = frozenset({"Pulling", "Created", "Started", "Killing", "Removed", "NodeAllocatableEnforced"})


class Spans:
    """Things that begin and end, by name. A name that is begun twice must be ended twice."""

    def __init__(self, clock: SimClock) -> None:
        self._clock = clock
        self._closed: list[Span] = []
        self._depth: Counter[str] = Counter()
        self.open: dict[str, float] = {}

    def begin(self, name: str) -> None:
        self._depth[name] += 1
        self.open.setdefault(name, self._clock.elapsed())

    def end(self, name: str) -> None:
        if name in self.open:
            self._depth[name] -= 1
            if not self._depth[name]:
                self._closed.append(Span(name, self.open.pop(name), self._clock.elapsed()))

    def until_now(self) -> list[Span]:
        spans = self._closed + [Span(name, start, self._clock.elapsed()) for name, start in self.open.items()]
        return sorted(spans, key=lambda span: span.start)


class TimelineRecorder:
    def __init__(self, scenario: Scenario, runs: Mapping[str, PodRun], clock: SimClock) -> None:
        """`runs` is by pod UID, and grows."""
        self._images = scenario.images
        self._sandbox_image = scenario.machine.sandbox_image
        self._runs = runs
        self._clock = clock
        self._copies: Counter[Layer] = Counter()  # keeps, at 0, the layers that have been on the node
        self._removed_at: dict[str, float] = {}
        self._running: frozenset[str] = frozenset()
        self.timeline: list[TimelineEntry] = []
        self.tallies: list[Tally] = []
        self.evictions: list[tuple[TimelineEntry, ThresholdCrossed]] = []
        self._thresholds: dict[str, ThresholdCrossed] = {}  # by the name of their spans
        self.on_node, self.in_use, self._pressure = Spans(clock), Spans(clock), Spans(clock)
        for image in scenario.images.values():
            if image.present:
                self._arrive(image)

    def note(
        self, reason: str, message: str, subject: Subject = NODE, group: str = "", warning: bool = False
    ) -> None:
        self.timeline.append(
            TimelineEntry(round(self._clock.elapsed(), 1), reason, subject, message, warning, group)
        )

    def hear(self, event: Event) -> None:
        subject, message = event.subject, event.message
        run = self._runs.get(subject.uid)
        if event.reason in _ROUTINE or (event.reason == "Exited" and event.type == "Normal"):
            return
        if (
            isinstance(event.cause, ContainerExited)
            and event.cause.runtime_reason == "ContainerStatusUnknown"
        ):
            return  # its pod went before it had started
        group = run.workload if run else ""
        if isinstance(event.cause, ImageRemoved):
            group = self._removed(subject.name, for_age=event.cause.trigger == "age")
        elif run and event.reason == "Pulled":
            image = self._images[run.images[subject.container]]
            if image.name in self.on_node.open:
                return
            group += " again" * (image.name in self._removed_at)
            message = self._pulled(image)
        elif run:
            self._count_mishap(event, run)
        self.note(event.reason, message, subject, group, event.type == "Warning")
        if isinstance(event.cause, PressureEviction):
            self.evictions.append((self.timeline[-1], event.cause.threshold))

    def pod_failed(self, run: PodRun, view: PodView) -> None:
        self.tallies.append(Tally("refusals" if view.is_held_back else "evictions", run.workload))

    def pods_running(self, uids: frozenset[str]) -> None:
        for changed, change in (
            (uids - self._running, self.in_use.begin),
            (self._running - uids, self.in_use.end),
        ):
            for uid in sorted(changed):
                for image in (*self._runs[uid].images.values(), self._sandbox_image):
                    change(image)
        self._running = uids

    def conditions(self, raised: Mapping[str, ThresholdCrossed]) -> None:
        named = {str(threshold): threshold for threshold in raised.values()}
        self._thresholds |= named
        for name in sorted(named.keys() ^ self._pressure.open.keys()):
            (self._pressure.begin if name in named else self._pressure.end)(name)

    def pressure_until_now(self) -> list[tuple[Span, ThresholdCrossed]]:
        return [(span, self._thresholds[span.name]) for span in self._pressure.until_now()]

    def _count_mishap(self, event: Event, run: PodRun) -> None:
        if isinstance(event.cause, ContainerExited):
            total = "oomKills" if event.cause.runtime_reason == "OOMKilled" else "crashes"
            self.tallies.append(Tally(total, run.workload))
        elif isinstance(event.cause, PullFailed):
            self.tallies.append(Tally("failedPulls", run.images[event.subject.container]))

    def _arrive(self, image: ScenarioImage) -> None:
        self.on_node.begin(image.name)
        self._copies.update(image.layers)

    def _pulled(self, image: ScenarioImage) -> str:
        missing = [layer for layer in image.layers if not self._copies[layer]]
        fetched = sum(layer.size for layer in missing)
        again = sum(layer.size for layer in missing if layer in self._copies)
        amounts = {
            "pulls": 1,
            "pulled": fetched,
            "pulledAgain": again,
            "pullsAgain": int(image.name in self._removed_at),
        }
        self.tallies += [Tally(total, image.name, amount) for total, amount in amounts.items()]
        self._arrive(image)
        shared = sum(layer.size for layer in image.layers) - fetched
        sizes = format_bytes(fetched) + (
            f"; another {format_bytes(shared)} was there in shared layers" if shared else ""
        )
        if image.name not in self._removed_at:
            return f"Pulled {image.name} ({sizes})"
        since = format_age(self._clock.elapsed() - self._removed_at[image.name])
        return f"Pulled {image.name} again, {since} after its removal ({sizes})"

    def _removed(self, name: str, for_age: bool) -> str:
        name = next(
            image.name for image in self._images.values() if name == image.name or name in image.aliases
        )
        self.tallies += [Tally("removals", name), Tally("removalsForAge", name, int(for_age))]
        if name in self.on_node.open:
            self.on_node.end(name)
            self._copies.subtract(self._images[name].layers)
        self._removed_at[name] = self._clock.elapsed()
        return f"{repository_of(name)} for {'age' if for_age else 'space'}"
