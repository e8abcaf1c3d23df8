"""What pods keep on disk outside their containers: volumes, logs and the hosts file.

All of it is found from the kubelet's layout, so a pod need not be ours.
"""

import asyncio
import logging
from collections.abc import Iterable
from typing import NoReturn

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Disk, Host, TreeUsage
from nodeagent.stats.cgroup_finder import live_pods
from nodeagent.waiting import Live, Wakeup

# Those that live on this machine. Measuring a network volume could hang.
_LOCAL_PLUGINS = frozenset(
    f"kubernetes.io~{name}"
    for name in ("empty-dir", "configmap", "secret", "projected", "downward-api", "git-repo")
)

log = logging.getLogger(__name__)


class PodKey(Struct, frozen=True):
    uid: str
    name: str
    namespace: str


def running_pods(view: RuntimeView) -> list[PodKey]:
    """As last listed."""
    pods = live_pods(view.listing.value) if view.listing.value else ()
    return [PodKey(pod.sandbox.uid, pod.sandbox.name, pod.sandbox.namespace) for pod in pods]


class Stored(Struct, frozen=True, gc=False):
    time: int  # nanoseconds since the epoch
    bytes: int
    inodes: int
    disk: Disk
    own_filesystem: bool = False  # a tmpfs, as a rule; it is no part of the pod's ephemeral storage


class PodStorage(Struct, frozen=True):
    """What is absent or unreadable is left out."""

    volumes: dict[str, Stored]
    logs: dict[str, Stored]  # by container, with its rotated files and earlier attempts
    hosts_file: Stored | None

    def ephemeral(self) -> list[Stored]:
        """With the writable layers, these make up the pod's ephemeral storage."""
        parts = (*self.volumes.values(), *self.logs.values(), self.hosts_file)
        return [part for part in parts if part and not part.own_filesystem]


class StorageMeter:
    def __init__(self, host: Host, settings: Live[Settings], clock: Clock) -> None:
        self._host = host
        self._settings = settings
        self._clock = clock
        self._one_walk = asyncio.Lock()
        self._wakeup = Wakeup()
        self._known: dict[PodKey, PodStorage] = {}
        self._due_at: dict[PodKey, float] = {}  # of the pods that `latest` was last asked about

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

    async def measure(self, pod: PodKey) -> PodStorage:
        """Afresh. It waits its turn, and a large volume takes seconds."""
        async with self._one_walk:
            found = await self._host.offload(self._walk, pod)
        if pod in self._due_at:
            self._known[pod] = found
            self._due_at[pod] = self._clock.monotonic() + self._settings.value.eviction.volume_stats_period
        return found

    async def run(self) -> NoReturn:
        while True:
            await self._wakeup.wait()
            for pod in self._overdue():
                await self.measure(pod)

    def _overdue(self) -> list[PodKey]:
        now = self._clock.monotonic()
        return [pod for pod, due_at in self._due_at.items() if due_at <= now]

    def _walk(self, pod: PodKey) -> PodStorage:
        log_folder = f"{pod.namespace}_{pod.name}_{pod.uid}"
        if "/" in log_folder or "\0" in log_folder or pod.uid in ("", ".", ".."):
            return PodStorage({}, {}, None)  # a foreign sandbox can call itself anything
        settings = self._settings.value
        home = f"{settings.root_dir}/pods/{pod.uid}"
        volumes: dict[str, Stored] = {}
        for plugin in self._names(f"{home}/volumes"):
            if plugin in _LOCAL_PLUGINS:
                volumes |= self._each_in(f"{home}/volumes/{plugin}")
        logs = self._logs(f"{settings.logs.directory}/{log_folder}")
        return PodStorage(volumes, logs, self._stored(home, "etc-hosts"))

    def _each_in(self, directory: str) -> dict[str, Stored]:
        return {name: found for name in self._names(directory) if (found := self._stored(directory, name))}

    def _logs(self, directory: str) -> dict[str, Stored]:
        """The kubelet counts the files, and not the folder of each container."""
        logs = {}
        for container in self._names(directory):
            if files := list(self._each_in(f"{directory}/{container}").values()):
                size, inodes = sum(file.bytes for file in files), sum(file.inodes for file in files)
                logs[container] = Stored(files[0].time, size, inodes, files[0].disk)
        return logs

    def _names(self, directory: str) -> list[str]:
        try:
            # A name that is not UTF-8 is no volume or container, and could not be published.
            return [name for name in self._host.files.names(directory) if name.isprintable()]
        except OSError:
            return []

    def _stored(self, directory: str, name: str) -> Stored | None:
        files, path = self._host.files, f"{directory}/{name}"
        try:
            disk = files.disk(path)
            own = disk.device != files.disk(directory).device
            usage = TreeUsage(disk.used, disk.inodes - disk.inodes_free) if own else files.tree_usage(path)
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                log.debug("cannot measure %s: %s", path, error)
            return None
        return Stored(int(self._clock.wall() * 1e9), usage.bytes, usage.inodes, disk, own)
