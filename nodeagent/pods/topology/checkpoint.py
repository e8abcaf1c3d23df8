"""Which container holds which CPUs and memory: our file, the kubelet's two, and containers' annotations."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.cpuset import parse_cpuset
from nodeagent.model.event import Subject
from nodeagent.state import CheckpointFile
from nodeagent.topology.assignment import ContainerAssignment, MemoryBlock, PodAssignment, exclusive_cpus

FORMAT = 1
# On each container, what its whole pod holds, in JSON: a lost file must not make that look free.
TOPOLOGY_ANNOTATION = "nodeagent.topology"

T = TypeVar("T")


class _StoredAssignments(Struct, frozen=True):
    pods: dict[str, PodAssignment] | None = None  # by UID, in the order of admission


class TopologyCheckpoint:
    def __init__(self, host: Host, journal: Journal, path: str) -> None:
        self._host, self._path = host, path
        self._file = CheckpointFile(host, journal, path, _StoredAssignments(), FORMAT)
        self.pods: dict[str, PodAssignment] = {}

    async def load(self) -> None:
        self.pods = dict((await self._file.load()).pods or {})

    async def save(self) -> None:
        """Even with no pod: the file tells a start without policies that containers may have cpusets."""
        await self._file.update(lambda: _StoredAssignments(dict(self.pods)))

    async def remove(self) -> None:
        """So that the next start does without the managers."""
        with contextlib.suppress(OSError):  # that start then tries again
            await self._host.offload_at(self._path, self._host.files.remove, self._path)


def to_annotation(held: PodAssignment) -> str:
    return msgspec.json.encode(held).decode()


def from_annotation(text: str) -> PodAssignment:
    """Raises msgspec.DecodeError."""
    return msgspec.json.decode(text, type=PodAssignment)


def without_clashes(claims: Iterable[tuple[str, Sequence[PodAssignment]]]) -> dict[str, PodAssignment]:
    """For each pod, the first of its accounts that takes no CPU from a pod before it."""
    accepted: dict[str, PodAssignment] = {}
    for uid, accounts in claims:
        taken = exclusive_cpus(accepted.values())
        if held := next(
            (each for each in accounts if each and taken.isdisjoint(exclusive_cpus([each]))), None
        ):
            accepted[uid] = held
    return accepted


class _KubeletState(Struct, Generic[T]):
    entries: dict[str, dict[str, T]] = {}  # by UID and container


def _kubelet_cpus(content: bytes) -> dict[str, dict[str, tuple[int, ...]]]:
    return {
        uid: {name: tuple(sorted(parse_cpuset(cpus))) for name, cpus in pod.items()}
        for uid, pod in msgspec.json.decode(content, type=_KubeletState[str]).entries.items()
    }


def _kubelet_memory(content: bytes) -> dict[str, dict[str, tuple[MemoryBlock, ...]]]:
    return msgspec.json.decode(content, type=_KubeletState[tuple[MemoryBlock, ...]]).entries


async def kubelet_assignments(
    host: Host, settings: Settings, journal: Journal
) -> Mapping[str, PodAssignment]:
    """By UID. A file that cannot be used is reported, and counts as empty."""

    async def read(name: str, parse: Callable[[bytes], dict[str, T]]) -> dict[str, T]:
        path = f"{settings.root_dir}/{name}"
        try:
            return parse(await host.offload_at(path, host.files.read, path))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, msgspec.DecodeError) as error:
            message = f"cannot use it ({error}); the kubelet's pods are pinned anew, as they run"
            journal.warning(Subject("File", path), "StateDamaged", message)
            return {}

    cpus = await read("cpu_manager_state", _kubelet_cpus)
    memory = await read("memory_manager_state", _kubelet_memory)
    return {
        uid: {
            name: ContainerAssignment(cpus.get(uid, {}).get(name, ()), memory.get(uid, {}).get(name, ()))
            for name in (*cpus.get(uid, ()), *memory.get(uid, ()))
        }
        for uid in (*cpus, *memory)
    }
