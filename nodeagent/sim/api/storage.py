"""What etcd does for the API server: objects, one rising revision, and the recent history."""

import functools
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nodeagent.cluster.api.errors import Expired, Invalid, NotFound
from nodeagent.cluster.api.seam import Json

HISTORY = 2000  # writes; older ones are compacted

_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")
_TERM = re.compile(r"([\w.]+)(!=|==?)((?:\\.|[^,\\])*)(?:,|$)")


class ResourcePath(NamedTuple):
    namespace: str
    resource: str
    name: str
    subresource: str


@functools.lru_cache(4096)
def parse_path(path: str) -> ResourcePath:
    if not (match := _PATH.fullmatch(path)):
        raise NotFound("the server could not find the requested resource", 404)
    return ResourcePath(*match.groups(""))


class FieldSelector:
    """With the namespace that the path names."""

    def __init__(self, text: str, namespace: str) -> None:
        if _TERM.sub("", text):
            raise Invalid(f"invalid selector: {text!r}", 400)
        self._terms = [
            (field.split("."), operator != "!=", re.sub(r"\\(.)", r"\1", value))
            for field, operator, value in _TERM.findall(text)
        ]
        if namespace:
            self._terms.append((["metadata", "namespace"], True, namespace))
        self.namespace = namespace
        self.name = next(
            (value for field, equal, value in self._terms if equal and field == ["metadata", "name"]), ""
        )

    def matches(self, item: Json | None) -> bool:
        if item is None:
            return False
        for field, equal, value in self._terms:
            found: Any = item
            for key in field:
                found = (found or {}).get(key)
            if ((found or "") == value) != equal:
                return False
        return True


class Write(NamedTuple):
    revision: int
    resource: str
    name: str
    old: Json | None
    new: Json | None  # None: deleted


class EtcdSnapshot(NamedTuple):
    revision: int
    objects: dict[str, dict[tuple[str, str], Json]]


class ApiStorage:
    """A stored object is never changed, only replaced, so that history and snapshots can share it."""

    def __init__(self) -> None:
        self.revision = self._compacted = 1
        self._objects: dict[str, dict[tuple[str, str], Json]] = defaultdict(dict)
        self._history: deque[Write] = deque()
        self.listeners: list[Callable[[Write], None]] = []

    def get(self, at: ResourcePath) -> Json | None:
        return self._objects[at.resource].get((at.namespace, at.name))

    def select(self, resource: str, selector: FieldSelector) -> list[Json]:
        objects = self._objects[resource]
        if selector.name and (item := objects.get((selector.namespace, selector.name))):
            return [item] if selector.matches(item) else []
        if selector.name and selector.namespace:
            return []
        return [objects[key] for key in sorted(objects) if selector.matches(objects[key])]

    def put(self, at: ResourcePath, item: Json) -> Json:
        """A write that changes nothing is none."""
        if item == (old := self.get(at)):
            return item
        item = item | {"metadata": item["metadata"] | {"resourceVersion": str(self.revision + 1)}}
        self._objects[at.resource][at.namespace, at.name] = item
        self._record(at, old, item)
        return item

    def remove(self, at: ResourcePath) -> None:
        self._record(at, self._objects[at.resource].pop((at.namespace, at.name)), None)

    def writes_after(self, revision: int) -> Iterator[Write]:
        if revision < self._compacted:
            raise Expired(f"too old resource version: {revision} ({self._compacted})", 410)
        return (self._history[-back] for back in range(self.revision - revision, 0, -1))

    def compact(self) -> None:
        self._history.clear()
        self._compacted = self.revision

    def snapshot(self) -> EtcdSnapshot:
        return EtcdSnapshot(self.revision, {name: dict(items) for name, items in self._objects.items()})

    def restore(self, snapshot: EtcdSnapshot, bump: int) -> None:
        self._objects = defaultdict(dict, {name: dict(items) for name, items in snapshot.objects.items()})
        self.revision = snapshot.revision + bump
        self.compact()

    def _record(self, at: ResourcePath, old: Json | None, new: Json | None) -> None:
        self.revision += 1
        self._history.append(write := Write(self.revision, at.resource, at.name, old, new))
        if len(self._history) > HISTORY:
            self._compacted = self._history.popleft().revision
        for listener in self.listeners:
            listener(write)
