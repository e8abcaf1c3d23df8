"""What the manifest directory, staticPodURL and the API server want to run. They publish changes, by UID."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from nodeagent.model.pod import Pod

SourceName = Literal["file", "http", "api"]


class PodUpdate(Struct, frozen=True):
    pods: Sequence[Pod] = ()  # added or changed, the oldest first
    removed: Sequence[str] = ()  # UIDs
    is_complete: bool = False  # with this, the source has listed everything


class PodSources:
    def __init__(self, expected: Collection[SourceName]) -> None:
        self._expected = frozenset(expected)
        self._listed: set[SourceName] = set()
        self._pods: dict[SourceName, dict[str, Pod]] = {"file": {}, "http": {}, "api": {}}
        self._arrivals: dict[str, int] = {}
        self._numbers = itertools.count()
        self._listeners: list[Callable[[Sequence[str], bool], None]] = []

    def __iter__(self) -> Iterator[Pod]:
        return (pod for pods in self._pods.values() for pod in pods.values())

    def subscribe(self, listener: Callable[[Sequence[str], bool], None]) -> None:
        """Hear the UIDs of each update, and whether it completes its source's first listing."""
        self._listeners.append(listener)

    def publish(self, source: SourceName, update: PodUpdate) -> None:
        pods = self._pods[source]
        for uid in update.removed:
            pods.pop(uid, None)
            if self.get(uid) is None:
                self._arrivals.pop(uid, None)
        for pod in update.pods:
            pods[pod.uid] = pod
            self._arrivals.setdefault(pod.uid, next(self._numbers))
        is_first = update.is_complete and source not in self._listed
        if is_first:
            self._listed.add(source)
        for listener in self._listeners:
            listener([*update.removed, *(pod.uid for pod in update.pods)], is_first)

    def get(self, uid: str) -> Pod | None:
        return self._pods["api"].get(uid) or self._pods["file"].get(uid) or self._pods["http"].get(uid)

    def turn_of(self, pod: Pod) -> tuple[bool, str, int]:
        """The order of admission: static pods by their files' names, and then the others as they came."""
        return not pod.is_static, pod.source if pod.is_static else "", self._arrivals[pod.uid]

    @property
    def all_have_listed(self) -> bool:
        return self._expected <= self._listed

    def has_listed(self, source: SourceName) -> bool:
        """One that this node lacks has nothing to add to the others. "file" stands for all static pods."""
        awaits_url = source == "file" and "http" in self._expected - self._listed
        return (source in self._listed and not awaits_url) or self.all_have_listed
