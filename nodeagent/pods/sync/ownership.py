"""Which of the runtime's pods are ours to touch, and which of those nobody wants."""

from collections.abc import Callable, Collection, Iterator

from nodeagent.cri.state import Sandbox
from nodeagent.cri.view import RuntimeView
from nodeagent.model.pod import Metadata, Pod, PodSpec
from nodeagent.model.problem import Problem
from nodeagent.pods.manifests.decode import has_static_form
from nodeagent.pods.sources import PodSources

Place = str | tuple[str, str]  # a UID, or a namespace and name


def places_of(pod: Pod) -> frozenset[Place]:
    """Two static pods of one name never run together; the API server sees to its own."""
    name = (pod.metadata.namespace, pod.metadata.name)
    return frozenset((pod.uid, name) if pod.is_static else (pod.uid,))


def left_by_kubelet(count: int) -> Problem:
    remedy = (
        "To adopt them as they run, start the agent with --take-over; '--dry-run' shows what that would do."
    )
    return Problem(f"a kubelet has left pods here ({count}), which nothing manages", remedy)


class Ownership:
    def __init__(self, view: RuntimeView, owner: str) -> None:
        """`owner` is our --root-dir, as our sandboxes' label has it."""
        self._view = view
        self._owner = owner
        self._foreign: dict[str, tuple[Sandbox, ...]] = {}  # by UID

    def note(self, uid: str) -> bool:
        """The runtime's listing of this pod may have changed. True if that concerns another's sandbox."""
        before = self._foreign.pop(uid, ())
        if foreign := tuple(sandbox for sandbox in self._sandboxes(uid) if sandbox.owner != self._owner):
            self._foreign[uid] = foreign
        return foreign != before

    def foreign(self) -> Iterator[Sandbox]:
        return (sandbox for sandboxes in self._foreign.values() for sandbox in sandboxes)

    def problems(self) -> list[Problem]:
        left = {sandbox.uid for sandbox in self.foreign() if sandbox.is_kubelets}
        return [left_by_kubelet(len(left))] if left else []

    def own_sandbox(self, uid: str) -> Sandbox | None:
        return next((sandbox for sandbox in self._sandboxes(uid) if sandbox.owner == self._owner), None)

    def has_ready_sandbox(self, uid: str) -> bool:
        return any(sandbox.ready for sandbox in self._sandboxes(uid))

    def is_anothers(self, uid: str) -> bool:
        """Another's sandbox has this UID, and with it the pod's cgroup, volumes and logs."""
        return any(sandbox.owner != self._owner for sandbox in self._sandboxes(uid))

    def _sandboxes(self, uid: str) -> tuple[Sandbox, ...]:
        return self._view.pod(uid).sandboxes


class Leftovers:
    """The sandboxes and folders of ours that no record describes and no source lists."""

    def __init__(
        self,
        ownership: Ownership,
        sources: PodSources,
        with_worker: Collection[str],
        has_rejected_manifests: Callable[[], bool],
    ) -> None:
        self._ownership = ownership
        self._sources = sources
        self._with_worker = with_worker
        self._has_rejected_manifests = has_rejected_manifests
        self._folders: dict[str, Metadata] = {}  # by UID
        self._suspects: set[str] = set()

    def add_folder(self, metadata: Metadata) -> None:
        self._folders[metadata.uid] = metadata
        self.suspect(metadata.uid)

    def suspect(self, uid: str) -> None:
        """Something about this pod has changed."""
        self._suspects.add(uid)

    def claim(self, uid: str) -> None:
        """A worker has it now."""
        self._folders.pop(uid, None)

    def due(self) -> list[Pod]:
        """Stand-ins for those that may be removed now."""
        return list(filter(self._may_retire, self._stand_ins()))

    def any_wait(self) -> bool:
        return bool(self._stand_ins())

    def _stand_ins(self) -> list[Pod]:
        found = [metadata for uid in sorted(self._suspects) if (metadata := self._left_of(uid))]
        self._suspects = {metadata.uid for metadata in found}
        return [Pod(metadata, PodSpec(containers=())) for metadata in found]

    def _left_of(self, uid: str) -> Metadata | None:
        if uid in self._with_worker or self._sources.get(uid) or self._ownership.is_anothers(uid):
            return None
        sandbox = self._ownership.own_sandbox(uid)
        return Metadata(sandbox.name, sandbox.namespace, uid) if sandbox else self._folders.get(uid)

    def _may_retire(self, leftover: Pod) -> bool:
        """Only its UID tells where it came from, and a rejected manifest may be its own."""
        sources = self._sources
        is_known = sources.has_listed("file") if has_static_form(leftover.uid) else sources.all_have_listed
        if is_known and not self._has_rejected_manifests():
            return True
        # The edited manifest may be the very one that brings the API server back, so it cannot wait.
        return any(not places_of(other).isdisjoint(places_of(leftover)) for other in sources)
