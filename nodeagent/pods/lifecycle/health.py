"""Keeps the Health of each run of a pod: what probes and hooks have found, and which runs we cut short."""

from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from nodeagent.host.clock import Clock
from nodeagent.model.causes import PostStartFailed, ProbeFailed, ProbeKind, StopCause
from nodeagent.model.pod import Container, PodSpec, Resources
from nodeagent.pods.lifecycle.state import Health, Instance, PodState
from nodeagent.pods.lifecycle.steps import Step

OUTPUT_KEPT = 200  # characters of what a probe or hook said; they go into the pod's record


class ProbeResult(Struct, frozen=True):
    """A probe has reached its successThreshold or its failureThreshold."""

    instance_id: str
    kind: ProbeKind
    failure: str = ""  # empty if it passed
    grace: int | None = None


class _Moment(Struct, frozen=True):
    wall: float
    monotonic: float

    def came_after(self, stamp: float, clock: Clock) -> bool:
        """`stamp` is from the wall clock, which may have been set back since."""
        wall = clock.wall()
        return stamp < self.wall and not wall - (clock.monotonic() - self.monotonic) <= stamp <= wall


class HealthTracker:
    def __init__(self, recorded: dict[str, Health] | None, clock: Clock, wake: Callable[[], None]) -> None:
        """`recorded` is None where the pod's record has been lost."""
        self._health = dict(recorded or {})
        self._clock, self._wake = clock, wake
        self._trusts_what_runs = recorded is None
        # By instance ID: when we began to stop it. None: before this start, or surely before its end.
        self._cut_short_at: dict[str, _Moment | None] = {
            key: None for key, health in self._health.items() if health.failure
        }

    def snapshot(self) -> dict[str, Health]:
        return dict(self._health)

    def probed(self, result: ProbeResult) -> None:
        if result.kind == "Readiness":
            self._note(result.instance_id, ready=not result.failure)
        elif result.failure:
            cause = ProbeFailed(result.failure[:OUTPUT_KEPT], result.kind)
            self._note(result.instance_id, failure=cause, grace=result.grace)
        elif result.kind == "Startup":
            self._note(result.instance_id, started=True)

    def post_start_ended(self, instance_id: str, failure: str) -> None:
        if failure:
            self._change(instance_id, failure=PostStartFailed(failure[:OUTPUT_KEPT]))
        else:
            self._change(instance_id, hook_done=True)

    def resized(self, instance_id: str, resources: Resources) -> None:
        self._change(instance_id, resized_to=resources)

    def follow(self, spec: PodSpec, seen: PodState) -> None:
        """Bring it in line with what the runtime shows."""
        runs = {run.id: run for runs in seen.instances.values() for run in runs}
        self._clear_those_that_ended_by_themselves(runs)
        for container in (*spec.all_containers(), *spec.ephemeral_containers):
            if (run := seen.latest(container.name)) and run.state == "running":
                self._health[run.id] = self._settled(container, run)
        self._health = {key: health for key, health in self._health.items() if key in runs}
        self._trusts_what_runs = False

    def cut_short(self, steps: Iterable[Step]) -> None:
        """Noted before the stop: after a kill, an exit with 0 would otherwise pass for success."""
        for step in steps:
            for instance in step.cuts_short:
                assert isinstance(step.cause, StopCause)
                self._note(instance.id, failure=step.cause)
                self._cut_short_at.setdefault(
                    instance.id, _Moment(self._clock.wall(), self._clock.monotonic())
                )

    def _clear_those_that_ended_by_themselves(self, runs: dict[str, Instance]) -> None:
        """A probe or hook also fails when the container has just done its work, which must not run twice."""
        self._cut_short_at = {key: at for key, at in self._cut_short_at.items() if key in runs}
        for key, health in self._health.items():
            run = runs.get(key) if health.failure else None
            if not (run and run.succeeded):
                continue
            stop = self._cut_short_at.get(key)
            if key not in self._cut_short_at or (
                stop and stop.came_after(run.finished_at / 1e9, self._clock)
            ):
                self._note(key, failure=None)
            else:
                self._cut_short_at[key] = None

    def _settled(self, container: Container, instance: Instance) -> Health:
        """With all that needs no hook or probe to be true."""
        health = self._health.get(instance.id, Health())
        hook_done = health.hook_done or not container.lifecycle.post_start or self._trusts_what_runs
        started = health.started or (hook_done and not container.startup_probe)
        ready = health.ready or (started and not container.readiness_probe)
        return structs.replace(health, hook_done=hook_done, started=started, ready=ready)

    def _note(self, instance_id: str, **changes: object) -> None:
        if self._change(instance_id, **changes):
            self._wake()

    def _change(self, instance_id: str, **changes: object) -> bool:
        before = self._health.get(instance_id, Health())
        self._health[instance_id] = structs.replace(before, **changes)
        return self._health[instance_id] != before
