"""Keeps running containers on the CPUs and NUMA nodes that are theirs, as the shared pool changes."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import NoReturn

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound
from nodeagent.cri.requests import LinuxResources
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.model.cpuset import format_cpuset, parse_cpuset
from nodeagent.model.problem import Problem
from nodeagent.waiting import Wakeup

CALL_SECONDS = 5
_AT_ONCE = 4


class Cpuset(Struct, frozen=True):
    cpus: frozenset[int]
    mems: frozenset[int] = frozenset()  # empty: any
    is_unbounded: bool = False  # `cpus` is all that there are, as for a container without a cpuset

    def is_met_by(self, actual: "Cpuset") -> bool:
        has_cpus = actual.cpus == self.cpus or (self.is_unbounded and not actual.cpus)
        return has_cpus and self.mems in (frozenset(), actual.mems)


def is_running(pod: PodListing) -> bool:
    return any(container.state in ("running", "unknown") for container in pod.containers)


class CpusetReconciler:
    """Each pod is moved in a task of its own, so that one that hangs holds up no other."""

    def __init__(
        self, wanted: Callable[[str, str], Cpuset], runtime: Runtime, view: RuntimeView, owner: str
    ) -> None:
        """`wanted` takes a pod's UID and a container's name."""
        self._wanted, self._runtime, self._view, self._owner = wanted, runtime, view, owner
        self._actual: dict[str, dict[str, Cpuset]] = {}  # by UID and container ID
        self._failures: dict[str, Problem] = {}  # by UID
        self._hung: set[str] = set()  # UIDs: the last try got no answer
        self._due: set[str] = set()
        self._moving: set[str] = set()
        self._wakeup, self._failed, self._caught_up = Wakeup(), Wakeup(), asyncio.Event()
        self._calls = asyncio.Semaphore(_AT_ONCE)

    def look_at(self, uids: Iterable[str]) -> None:
        self._due.update(uids)
        self._wakeup.set()

    def look_at_all(self) -> None:
        self.look_at(listing.pods if (listing := self._view.listing.value) else ())

    def problems(self) -> list[Problem]:
        return list(self._failures.values())

    async def catch_up(self) -> None:
        """Once it returns, every pod that was behind has been tried, but for those that are known to hang."""
        self._caught_up.clear()
        self.look_at(self._failures.keys() - self._hung)
        await self._caught_up.wait()

    async def run(self, retry_seconds: float) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._retry_every(retry_seconds), name="cpuset-retries")
            while True:
                for uid in sorted(self._due - self._moving):
                    self._due.remove(uid)
                    self._moving.add(uid)
                    tasks.create_task(self._reconcile_pod(uid), name="cpuset").add_done_callback(
                        partial(self._tried, uid)
                    )
                if self._due | self._moving <= self._hung:
                    self._caught_up.set()
                await self._wakeup.wait()
        raise AssertionError("unreachable")

    def _tried(self, uid: str, _: object) -> None:
        self._moving.remove(uid)
        self._wakeup.set()

    async def _retry_every(self, seconds: float) -> NoReturn:
        while True:
            await self._failed.wait()
            await asyncio.sleep(seconds)
            self.look_at(self._failures)

    async def _reconcile_pod(self, uid: str) -> None:
        pod = self._view.pod(uid).owned_by(self._owner)
        # Of one that is starting, containerd would change the spec and the status, but not the cgroup.
        live = {each.id: each.name for each in pod.containers if each.state == "running"}
        known = self._actual[uid] = {id: was for id, was in self._actual.get(uid, {}).items() if id in live}
        failure, hangs = None, False
        for container_id, name in live.items():
            try:
                async with self._calls, asyncio.timeout(CALL_SECONDS):
                    await self._move(container_id, self._wanted(uid, name), known)
            except RuntimeNotFound:
                pass
            except (RuntimeFailure, TimeoutError) as error:
                hangs |= isinstance(error, TimeoutError)
                why = str(error) or "the runtime does not answer"
                failure = Problem(
                    f"container {name} cannot be moved to its CPUs: {why}",
                    "It may run on another pod's exclusive CPUs. The agent keeps trying.",
                    f"{pod.sandboxes[0].namespace}/{pod.sandboxes[0].name}",
                )
        self._failures.pop(uid, None)
        self._hung.discard(uid)
        if failure:
            self._failures[uid] = failure
            self._failed.set()
        if hangs:
            self._hung.add(uid)
        if not known:
            del self._actual[uid]

    async def _move(self, container_id: str, wanted: Cpuset, known: dict[str, Cpuset]) -> None:
        # Forgotten meanwhile: a call that times out may yet take effect.
        actual = known.pop(container_id, None)
        if actual is None and (told := (await self._runtime.container_status(container_id)).resources):
            actual = Cpuset(parse_cpuset(told.cpuset_cpus), parse_cpuset(told.cpuset_mems))
        if actual is None or not wanted.is_met_by(actual):
            cpus, mems = format_cpuset(wanted.cpus), format_cpuset(wanted.mems)
            await self._runtime.update_container(
                container_id, LinuxResources(cpuset_cpus=cpus, cpuset_mems=mems)
            )
            actual = wanted
        known[container_id] = actual
