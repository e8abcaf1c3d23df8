"""Asks the runtime about one pod, and remembers the runs that the runtime may forget."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from posixpath import basename, dirname

from msgspec import json, structs

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, Unavailable
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.state import RuntimeContainer, RuntimeContainerStatus, Sandbox
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Files, Host
from nodeagent.model.pod import Pod, Resources
from nodeagent.pods.lifecycle.state import (
    RESOURCES_ANNOTATION,
    RESTART_DELAY_ANNOTATION,
    START_ERROR,
    Instance,
    PodState,
)
from nodeagent.pods.logs.files import log_tail
from nodeagent.pods.logs.rotation import LogRotator
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.setup.labels import HASH_ANNOTATION
from nodeagent.waiting import Wakeup

RUNS_REMEMBERED = 2  # a status shows the current run and the one before
EVENT_PATIENCE = 1  # seconds after which the event of an exit may have been lost
EXIT_PATIENCE = 10  # seconds for which an ended process is expected to show up as exited
SANDBOX_EXIT_PATIENCE = 2  # it holds up the pod, and a process in another PID namespace looks ended too

# The kubelet's limits on a termination message.
FILE_BYTES, POD_BYTES = 4096, 12 * 1024
LOG_LINES, LOG_BYTES = 80, 2048


class Observer:
    def __init__(
        self,
        runtime: Runtime,
        host: Host,
        clock: Clock,
        logs: LogRotator,
        owner: str,
        paths: PodPaths,
        known: Iterable[Instance],
        view: RuntimeView,
        wakeup: Wakeup,
    ) -> None:
        """`owner` is our --root-dir, as our sandboxes' label has it."""
        self._runtime = runtime
        self._host = host
        self._clock = clock
        self._logs = logs
        self._owner = owner
        self._paths = paths
        self._view = view
        self._wakeup = wakeup
        self._known = {instance.id: instance for instance in known}
        self._asked: dict[str, str] = {}  # container ID -> its state when we last asked for details
        self._ips: tuple[str, tuple[str, ...]] = ("", ())  # of which sandbox, and the addresses
        self._ended: dict[str, float] = {}
        self._watches: dict[str, Callable[[], None]] = {}  # by container or sandbox ID: ends the watch
        self._dying: dict[str, float] = {}
        self._failed_starts: set[str] = set()
        self._discarded: set[str] = set()

    def started(self, instance: Instance) -> None:
        """If it is removed before the next look, it has still run."""
        known = self._known.get(instance.id)
        if not (known and known.has_run):
            self._known[instance.id] = structs.replace(instance, started_at=int(self._clock.wall() * 1e9))
            self._asked.pop(instance.id, None)

    def start_failed(self, instance_id: str) -> None:
        """The runtime answered our start call with an error."""
        self._failed_starts.add(instance_id)

    def expect_removal(self, instance_ids: Iterable[str]) -> None:
        """We remove them ourselves, for their disk space, so their going ends no back-off."""
        self._discarded.update(instance_ids)

    async def has_image(self, reference: str) -> bool:
        return await self._runtime.image(reference) is not None

    async def look(self, pod: Pod, listing: PodListing, roughly: bool) -> PodState:
        """The runtime's part of the pod's state.

        `roughly` makes do with the listing where a status call fails: enough to stop a pod, not to run one.
        """
        listing = listing.owned_by(self._owner)
        ips: tuple[str, ...] = ()
        if listing.sandboxes:
            with _excused(roughly):
                ips = await self._addresses(listing.sandboxes[0])
        present = {}
        for container in listing.containers:
            with _excused(roughly), contextlib.suppress(RuntimeNotFound):
                present[container.id] = await self._instance(pod, container)
            if roughly and container.id not in present:
                present[container.id] = self._as_listed(container)
        instances = self._with_remembered(present)
        self._keep_watching(
            {s.id for s in listing.sandboxes if s.ready} | {i.id for i in present.values() if i.is_alive}
        )
        self._ended = {i.id: self._end_of(i) for i in self._known.values() if i.state == "exited"}
        return PodState(listing.sandboxes, ips, instances, self._ended)

    def look_again_at(self) -> float | None:
        """A process has ended, and a runtime without events will not tell us when it has noticed."""
        now = self._clock.monotonic()
        waits = [now - since for since in self._dying.values() if now - since < EXIT_PATIENCE]
        shortest = EVENT_PATIENCE if self._view.has_events else 0.015
        return now + max(shortest, min(waits) / 3) if waits else None

    @property
    def awaits_exit(self) -> bool:
        """A container's process has ended, and the runtime has not said so yet."""
        return not self._known.keys().isdisjoint(self._dying)

    def awaits_sandbox_exit(self, pod: Pod, seen: PodState) -> bool:
        """The same of the sandbox, in which nothing can start, or of containers that it has taken with it."""
        took_them = pod.spec.share_process_namespace and not any(each.ready for each in seen.sandboxes)
        since = self._clock.monotonic() - SANDBOX_EXIT_PATIENCE
        return any(at > since and (took_them or key == self._ips[0]) for key, at in self._dying.items())

    def remembered(self) -> tuple[Instance, ...]:
        return tuple(instance for instance in self._known.values() if instance.has_run)

    def close(self) -> None:
        self._keep_watching(set())
        self._asked, self._ips = {}, ("", ())

    async def _addresses(self, sandbox: Sandbox) -> tuple[str, ...]:
        if not sandbox.ready:
            return ()
        if self._ips[0] != sandbox.id:
            status = await self._runtime.sandbox_status(sandbox.id)
            self._view.share(status)
            self._ips = (sandbox.id, status.ips)
            self._watch(sandbox.id, status.pid)
        return self._ips[1]

    async def _instance(self, pod: Pod, container: RuntimeContainer) -> Instance:
        known = self._known.get(container.id)
        if known and self._asked.get(container.id) == container.state:
            return self._classified(known)
        status = await self._runtime.container_status(container.id)
        self._view.share(status)
        instance = instance_of(status, container.sandbox_id)
        is_kubelets = RESTART_DELAY_ANNOTATION not in status.annotations
        if is_kubelets:  # it has no note of its size
            sizes = (each.resources for each in pod.spec.all_containers() if each.name == status.name)
            instance = structs.replace(instance, resources=known.resources if known else next(sizes, None))
        if status.state == "running":
            self._watch(status.id, status.pid)
            self._logs.track(status.id, status.log_path, status.started_at / 1e9)
        elif known and known.state == "exited":
            instance = structs.replace(known, lost=False)
        elif status.state == "exited" and (status.started_at or status.exit_code != START_ERROR):
            message = await _termination_message(
                self._host, pod, self._paths, instance, status.termination_file
            )
            instance = structs.replace(instance, message=message)
        elif status.state == "exited" and not is_kubelets:  # to a kubelet, such a start has failed
            instance = structs.replace(instance, state="aborted")
        self._asked[container.id] = status.state
        self._known[container.id] = instance
        return self._classified(instance)

    def _as_listed(self, container: RuntimeContainer) -> Instance:
        bare = Instance(container.id, container.name, container.attempt, container.sandbox_id, "created")
        instance = self._known.get(container.id, bare)
        if container.state != "exited":
            return structs.replace(instance, state=container.state, lost=False)
        if instance.state != "exited":
            instance = self._ended_unseen(instance, "The container has ended, and the runtime cannot say how")
        return structs.replace(instance, lost=False)

    def _classified(self, instance: Instance) -> Instance:
        """A start that failed and one that was cut off look alike; only the caller knows which it was."""
        if instance.state == "aborted" and instance.id in self._failed_starts:
            self._failed_starts.discard(instance.id)
            instance = self._known[instance.id] = structs.replace(instance, state="exited")
        return instance

    def _with_remembered(self, present: dict[str, Instance]) -> dict[str, tuple[Instance, ...]]:
        """Restart counts and finished work must outlast a container that someone removes."""
        lost = [self._as_lost(i) for i in self._known.values() if i.id not in present and i.has_run]
        by_name: dict[str, tuple[Instance, ...]] = {}
        for instance in sorted([*present.values(), *lost], key=lambda i: i.attempt, reverse=True):
            newer = by_name.get(instance.name, ())
            if not instance.lost or sum(run.has_run for run in newer) < RUNS_REMEMBERED:
                by_name[instance.name] = (*newer, instance)
        self._known = {instance.id: instance for runs in by_name.values() for instance in runs}
        self._discarded &= present.keys()
        self._asked = {key: state for key, state in self._asked.items() if key in present}
        return by_name

    def _as_lost(self, instance: Instance) -> Instance:
        if not instance.lost and instance.id not in self._discarded:
            instance = structs.replace(instance, restart_delay=0)  # how operators end a back-off
        if instance.is_alive:
            message = "The container was running, and has been removed from the runtime"
            instance = self._ended_unseen(instance, message)
        return structs.replace(instance, lost=True)

    def _ended_unseen(self, instance: Instance, message: str) -> Instance:
        return structs.replace(
            instance,
            state="exited",
            exit_code=137,
            finished_at=int(self._clock.wall() * 1e9),
            reason="ContainerStatusUnknown",
            message=message,
        )

    def _end_of(self, instance: Instance) -> float:
        """Converted once, so that a later jump of the wall clock does not move a restart."""
        if instance.id in self._ended:
            return self._ended[instance.id]
        clock = self._clock
        return clock.monotonic() - max(0, clock.wall() - instance.finished_at / 1e9)

    def _watch(self, key: str, pid: int) -> None:
        def exited() -> None:
            self._dying[key] = self._clock.monotonic()
            if self._view.has_events:  # the runtime has yet to notice, and says when it has
                self._wakeup.set_within(EVENT_PATIENCE)
            else:
                self._wakeup.set()

        if key not in self._watches:
            self._watches[key] = self._host.machine.on_exit(pid, exited) if pid else lambda: None

    def _keep_watching(self, keys: set[str]) -> None:
        for key in sorted(self._watches.keys() - keys):
            self._watches.pop(key)()
            self._dying.pop(key, None)
            self._logs.forget(key)


@contextlib.contextmanager
def _excused(is_excused: bool) -> Iterator[None]:
    try:
        yield
    except RuntimeFailure as failure:
        if isinstance(failure, Unavailable) or not is_excused:
            raise


def instance_of(status: RuntimeContainerStatus, sandbox_id: str) -> Instance:
    resources = status.annotations.get(RESOURCES_ANNOTATION)
    return Instance(
        id=status.id,
        name=status.name,
        attempt=status.attempt,
        sandbox_id=sandbox_id,
        state=status.state,
        started_at=status.started_at,
        finished_at=status.finished_at,
        exit_code=status.exit_code,
        reason=status.reason,
        message=status.message,
        image=status.image,
        image_ref=status.image_ref,
        hash=status.annotations.get(HASH_ANNOTATION, ""),
        restart_delay=json.decode(status.annotations.get(RESTART_DELAY_ANNOTATION, "0"), type=float),
        resources=json.decode(resources, type=Resources) if resources else None,
        user=status.user,
        stop_signal=status.stop_signal,
    )


async def _termination_message(host: Host, pod: Pod, paths: PodPaths, run: Instance, mounted: str) -> str:
    """The runtime's message, then the container's own."""
    containers = {container.name: container for container in pod.spec.every_container()}
    if run.name not in containers:
        return run.message
    path = paths.termination_message(run.name, run.attempt)
    if basename(dirname(mounted)) == run.name:  # a kubelet gives the file a random name
        path = f"{dirname(path)}/{basename(mounted)}"
    try:
        text = await host.offload_at(dirname(path), _file_tail, host.files, path)
        if not text and run.exit_code != 0 and containers[run.name].termination_message_policy != "File":
            path = paths.log(run.name, run.attempt)
            text = await host.offload_at(dirname(path), log_tail, host.files, path, LOG_LINES, LOG_BYTES)
    except OSError as error:
        text = f"cannot read {path}: {error.strerror}".encode()
    whole = b": ".join(filter(None, (run.message.encode(), text)))
    return whole[: POD_BYTES // len(containers)].decode(errors="replace")


def _file_tail(files: Files, path: str) -> bytes:
    try:
        with files.open(path) as file:
            file.seek(max(0, file.seek(0, 2) - FILE_BYTES))
            return file.read(FILE_BYTES)
    except FileNotFoundError:
        return b""
