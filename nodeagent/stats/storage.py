"""What pods keep on disk outside their containers: volumes, logs and the hosts file.

All of it is found from the kubelet's layout, so a pod need not be ours.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Literal, NoReturn, TypeVar

from msgspec import Struct

from nodeagent.config.settings import EvictionSettings, Settings
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Disk, Host, TreeUsage
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.problem import Problem
from nodeagent.stats.cgroup_finder import live_pods
from nodeagent.waiting import Live, Wakeup

T = TypeVar("T")

TURN_SECONDS = 1.0  # one walk at a time spares the disk, but the next does not wait long for a slow one

# Those that live on this machine.
_LOCAL_PLUGINS = frozenset(
    f"kubernetes.io~{name}"
    for name in ("empty-dir", "configmap", "secret", "projected", "downward-api", "git-repo")
)
_MEASURED_MOUNTS = ("", "tmpfs", "hugetlbfs")


class PodKey(Struct, frozen=True):
    uid: str
    name: str
    namespace: str

    def subject(self) -> Subject:
        return Subject("Pod", self.name, self.namespace, self.uid)


def running_pods(view: RuntimeView) -> list[PodKey]:
    """As last listed."""
    pods = live_pods(view.listing.value) if view.listing.value else ()
    return [PodKey(pod.sandbox.uid, pod.sandbox.name, pod.sandbox.namespace) for pod in pods]


class StorageUsage(Struct, frozen=True, gc=False):
    time: int  # nanoseconds since the epoch
    bytes: int
    inodes: int
    disk: Disk
    own_filesystem: bool = False  # a tmpfs, as a rule; it is no part of the pod's ephemeral storage
    unread: str = ""  # an entry that could not be read, and why: the figures are then a lower bound


class Unmeasured(Struct, frozen=True):
    kind: Literal["volume", "entry", "logs", "folder", "layer", "images", "usage"]
    name: str  # of the volume, container or resource
    cause: str
    is_slow: bool = False  # more patience would give a figure

    def __str__(self) -> str:
        what = {
            "volume": f'its volume "{self.name}"',
            "entry": f'a part of its volume "{self.name}"',
            "logs": "its logs",
            "folder": "its directory",
            "layer": f"the writable layer of its container {self.name}",
            "images": "its images",
            "usage": f"its use of {self.name}",
        }
        return f"{what[self.kind]} ({self.cause})"


class PodStorage(Struct, frozen=True):
    """What is absent is left out. So is what is `unmeasured`: sums are then only a lower bound."""

    volumes: dict[str, StorageUsage] = {}
    log_files: dict[tuple[str, str], StorageUsage] = {}  # by container and attempt, with the rotated files
    hosts_file: StorageUsage | None = None
    termination_messages: StorageUsage | None = (
        None  # the kubelet does not count these, though they can be large
    )
    unmeasured: tuple[Unmeasured, ...] = ()

    @property
    def logs(self) -> dict[str, StorageUsage]:
        """By container."""
        return _added_up((container, stored) for (container, _), stored in self.log_files.items())

    @property
    def lacks(self) -> list[Unmeasured]:
        """What has no figure at all. One entry that cannot be read does not put a whole volume in doubt."""
        return [part for part in self.unmeasured if part.kind != "entry"]

    def ephemeral(self) -> list[StorageUsage]:
        """With the writable layers, these make up the pod's ephemeral storage."""
        parts = (*self.volumes.values(), *self.log_files.values(), self.hosts_file)
        return [part for part in parts if part and not part.own_filesystem]


class StorageMeter:
    """A path that hangs or fails costs its own figure, and is named until it can be measured again."""

    def __init__(
        self, host: Host, settings: Live[Settings], clock: Clock, journal: Journal | None = None
    ) -> None:
        self._host = host
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._one_walk = asyncio.Lock()
        self._wakeup = Wakeup()
        self._known: dict[PodKey, PodStorage] = {}
        self._due_at: dict[PodKey, float] = {}  # of the pods that `latest` was last asked about
        self._failing: dict[PodKey, tuple[Unmeasured, ...]] = {}
        self._retry_at: dict[PodKey, float] = {}  # of those

    def latest(self, pods: Iterable[PodKey]) -> dict[str, PodStorage]:
        """By UID, without waiting. Pods not measured yet are left out. Give every pod: others are forgotten.

        Figures that are missing, or older than volumeStatsAggPeriod, are renewed for the next call.
        """
        is_on = self._settings.value.eviction.volume_stats_period > 0
        self._due_at = {pod: self._due_at.get(pod, 0.0) for pod in pods if is_on}
        self._known = {pod: found for pod, found in self._known.items() if pod in self._due_at}
        if self._overdue():
            self._wakeup.set()
        return {pod.uid: found for pod, found in self._known.items()}

    async def measure(self, pod: PodKey, patience: float | None = None) -> PodStorage:
        """Afresh. A large volume takes long; one that takes longer than `patience` is unmeasured."""
        found = await self._measure(pod, patience)
        now, period = self._clock.monotonic(), self._settings.value.eviction.volume_stats_period
        if pod in self._due_at:
            self._known[pod], self._due_at[pod] = found, now + period
        self._note_failures(pod, found.unmeasured, now + (period or EvictionSettings().volume_stats_period))
        return found

    def problems(self) -> list[Problem]:
        return [
            Problem(f"Cannot measure {part}", source=f"pod {pod.namespace}/{pod.name}")
            for pod, parts in self._failing.items()
            for part in parts
        ]

    async def run(self) -> NoReturn:
        under_way: dict[PodKey, asyncio.Task[PodStorage]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                now = self._clock.monotonic()
                retries = [at - now for pod, at in self._retry_at.items() if at > now or pod not in under_way]
                await self._wakeup.wait(min(retries, default=None))
                under_way = {pod: task for pod, task in under_way.items() if not task.done()}
                for pod in self._overdue():
                    if pod not in under_way:
                        under_way[pod] = tasks.create_task(self.measure(pod), name="measure-storage")
        raise AssertionError("unreachable")

    def _overdue(self) -> list[PodKey]:
        now = self._clock.monotonic()
        return [pod for pod, at in (*self._due_at.items(), *self._retry_at.items()) if at <= now]

    def _note_failures(self, pod: PodKey, failures: tuple[Unmeasured, ...], retry_at: float) -> None:
        told = self._failing.pop(pod, ())
        self._retry_at.pop(pod, None)
        if failures:
            self._failing[pod], self._retry_at[pod] = failures, retry_at
            self._wakeup.set()
        for part in failures:
            if self._journal and part not in told:
                self._journal.warning(pod.subject(), "StatsUnavailable", f"Cannot measure {part}.")

    async def _measure(self, pod: PodKey, patience: float | None) -> PodStorage:
        log_folder = f"{pod.namespace}_{pod.name}_{pod.uid}"
        if "/" in log_folder or "\0" in log_folder or pod.uid in ("", ".", ".."):
            return PodStorage()  # a foreign sandbox can call itself anything
        settings, failures = self._settings.value, []
        home, logs = f"{settings.root_dir}/pods/{pod.uid}", f"{settings.logs.directory}/{log_folder}"

        async def read(
            kind: Literal["volume", "logs", "folder"], path: str, work: Callable[[str], T]
        ) -> T | None:
            try:
                async with self._turn(), asyncio.timeout(patience) as deadline:
                    return await self._host.offload_at(path, work, path)
            except OSError as error:
                cause = f"{path}: {error.strerror or str(error) or 'measuring it takes too long'}"
                name = path.rpartition("/")[2] if kind == "volume" else ""
                failures.append(Unmeasured(kind, name, cause, is_slow=deadline.expired()))
                return None

        paths, hosts_file, messages = await read("folder", home, self._home) or ([], None, None)
        log_files, volumes = await asyncio.gather(
            read("logs", logs, self._logs),
            asyncio.gather(*(read("volume", path, self._volume) for path in paths)),
        )
        by_name = {path.rpartition("/")[2]: each for path, each in zip(paths, volumes, strict=True) if each}
        failures += [Unmeasured("entry", name, each.unread) for name, each in by_name.items() if each.unread]
        return PodStorage(by_name, log_files or {}, hosts_file, messages, tuple(sorted(failures, key=str)))

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        await self._one_walk.acquire()
        with contextlib.ExitStack() as turn:
            turn.callback(self._one_walk.release)
            turn.callback(asyncio.get_running_loop().call_later(TURN_SECONDS, turn.close).cancel)
            yield

    def _home(self, home: str) -> tuple[list[str], StorageUsage | None, StorageUsage | None]:
        """The paths of the volumes, which it does not touch; the hosts file; the termination messages."""
        folders = [
            f"{home}/volumes/{name}" for name in self._names(f"{home}/volumes") if name in _LOCAL_PLUGINS
        ]
        volumes = [f"{folder}/{name}" for folder in folders for name in self._names(folder)]
        return volumes, self._stored(f"{home}/etc-hosts"), self._stored(f"{home}/containers")

    def _volume(self, path: str) -> StorageUsage | None:
        if self._host.mounts.filesystem_at(path) in _MEASURED_MOUNTS:
            return self._stored(path)
        # What a sidecar mounts on it, such as a bucket, is on no disk of ours. What lies beneath is.
        usage, disk = self._host.files.covered_usage(path), self._host.usage.disk(path.rpartition("/")[0])
        return StorageUsage(
            int(self._clock.wall() * 1e9), usage.bytes, usage.inodes, disk, unread=usage.unread
        )

    def _logs(self, directory: str) -> dict[tuple[str, str], StorageUsage]:
        """The kubelet counts the files, and not the folder of each container."""
        return _added_up(
            ((container, name.partition(".")[0]), found)
            for container in self._names(directory)
            for name in self._names(f"{directory}/{container}")
            if (found := self._stored(f"{directory}/{container}/{name}"))
        )

    def _names(self, directory: str) -> list[str]:
        try:
            # A name that is not UTF-8 is no volume or container, and could not be published.
            return [name for name in self._host.files.names(directory) if name.isprintable()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _stored(self, path: str) -> StorageUsage | None:
        files = self._host.files
        try:
            disk = self._host.usage.disk(path)
            own = disk.device != files.disk(path.rpartition("/")[0]).device
            is_counted = own and disk.capacity  # a hugetlbfs has no size, and keeps no totals
            usage = (
                TreeUsage(disk.used, disk.inodes - disk.inodes_free) if is_counted else files.tree_usage(path)
            )
        except (FileNotFoundError, NotADirectoryError):
            return None
        return StorageUsage(int(self._clock.wall() * 1e9), usage.bytes, usage.inodes, disk, own, usage.unread)


def _added_up(parts: Iterable[tuple[T, StorageUsage]]) -> dict[T, StorageUsage]:
    groups: dict[T, list[StorageUsage]] = defaultdict(list)
    for key, part in parts:
        groups[key].append(part)
    return {
        key: StorageUsage(
            group[0].time, sum(s.bytes for s in group), sum(s.inodes for s in group), group[0].disk
        )
        for key, group in groups.items()
    }
