"""The simulated runtime's sandboxes or containers, by ID, by reserved name and by pod."""

from collections.abc import Collection
from typing import Generic, TypeVar

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound
from nodeagent.cri.state import POD_UID_LABEL
from nodeagent.sim.containers import SimContainer, SimSandbox

T = TypeVar("T", SimSandbox, SimContainer)


class Catalogue(Generic[T]):
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._by_id: dict[str, T] = {}
        self._by_pod: dict[str, dict[str, T]] = {}  # by the label, which is what a listing filters on
        self._id_by_name: dict[str, str] = {}
        self._name_by_id: dict[str, str] = {}

    def get(self, id: str) -> T | None:
        return self._by_id.get(id)

    def require(self, id: str) -> T:
        if id not in self._by_id:
            raise RuntimeNotFound(f'an error occurred when looking for {self._kind} "{id}": not found')
        return self._by_id[id]

    def select(self, pod_uid: str = "") -> Collection[T]:
        """Those of one pod, or all. Oldest first."""
        return (self._by_pod.get(pod_uid, {}) if pod_uid else self._by_id).values()

    def require_free(self, name: str) -> None:
        if holder := self._id_by_name.get(name):
            raise RuntimeFailure(
                f'failed to reserve {self._kind} name "{name}": it is reserved for "{holder}"'
            )

    def add(self, name: str, item: T) -> None:
        self._by_id[item.id] = item
        self._by_pod.setdefault(item.config.labels.get(POD_UID_LABEL, ""), {})[item.id] = item
        self._id_by_name[name], self._name_by_id[item.id] = item.id, name

    def remove(self, item: T) -> None:
        uid = item.config.labels.get(POD_UID_LABEL, "")
        del self._by_id[item.id], self._by_pod[uid][item.id], self._id_by_name[self._name_by_id.pop(item.id)]
        if not self._by_pod[uid]:
            del self._by_pod[uid]
