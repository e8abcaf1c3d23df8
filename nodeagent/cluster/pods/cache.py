"""What the API server last said of the pods on this node, mirror pods included."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, structs

from nodeagent.cluster.api.seam import Json
from nodeagent.model.pod import Pod

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"

Name = tuple[str, str]  # namespace, name


class ApiPod(Struct, frozen=True):
    name: Name
    uid: str
    version: int
    mirrors: str | None  # the UID of the static pod that it stands for
    owners: tuple[str, ...]
    deletion_grace: int | None  # None: it has not been deleted
    is_finished: bool
    status_json: bytes

    @classmethod
    def of(cls, item: Json) -> "ApiPod":
        metadata, status = item["metadata"], item.get("status") or {}
        version = metadata.get("resourceVersion", "")
        return cls(
            (metadata["namespace"], metadata["name"]),
            metadata["uid"],
            int(version) if version.isdecimal() else 0,
            metadata.get("annotations", {}).get(MIRROR_ANNOTATION),
            tuple(owner["uid"] for owner in metadata.get("ownerReferences", ())),
            metadata.get("deletionGracePeriodSeconds", 0) if metadata.get("deletionTimestamp") else None,
            status.get("phase") in ("Succeeded", "Failed"),
            msgspec.json.encode(status),
        )

    @property
    def path(self) -> str:
        return f"{pods_path(self.name[0])}/{self.name[1]}"


def pods_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


class ApiPodCache:
    def __init__(self) -> None:
        self._by_name: dict[Name, ApiPod] = {}
        self._names: dict[str, Name] = {}  # by UID
        self.are_listed = False

    def __iter__(self) -> Iterator[ApiPod]:
        return iter(self._by_name.values())

    def get(self, name: Name) -> ApiPod | None:
        return self._by_name.get(name)

    def status_of(self, pod: Pod) -> bytes:
        """Or that of its mirror pod."""
        stored = self.get((pod.metadata.namespace, pod.metadata.name))
        return stored.status_json if stored and pod.uid == (stored.mirrors or stored.uid) else b"{}"

    def name_of(self, uid: str) -> Name | None:
        return self._names.get(uid)

    def replace_all(self, listed: list[ApiPod]) -> None:
        self._by_name = {stored.name: stored for stored in listed}
        self._names = {stored.uid: stored.name for stored in listed}
        self.are_listed = True

    def note(self, stored: ApiPod) -> bool:
        """True if it is news. The answer to a write of ours and the watch may overtake each other."""
        known = self._by_name.get(stored.name)
        if known and stored.version < known.version:
            return False
        if known:
            self._names.pop(known.uid, None)
        self._by_name[stored.name], self._names[stored.uid] = stored, stored.name
        return known is None or structs.replace(known, version=stored.version) != stored

    def note_deletion(self, stored: ApiPod) -> None:
        """We have deleted it for good. It stays until the watch agrees, so that no older news revives it."""
        if (known := self._by_name.get(stored.name)) and known.uid == stored.uid:
            self.note(structs.replace(known, deletion_grace=0, version=known.version + 1))

    def forget(self, stored: ApiPod) -> None:
        if (known := self._by_name.get(stored.name)) and known.uid == stored.uid:
            del self._by_name[stored.name], self._names[stored.uid]
