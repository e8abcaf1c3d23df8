"""One decision or observation, with its reason."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType, structs

from nodeagent.model.causes import Cause


class Subject(Struct, frozen=True, omit_defaults=True):
    kind: Literal["Node", "Pod", "Image", "File", "PersistentVolumeClaim"]
    name: str = ""
    namespace: str = ""
    uid: str = ""  # a pod's UID or an image's ID
    container: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind.lower(), self.namespace, self.name, self.container)))


NODE = Subject("Node")


class Event(Struct, frozen=True, rename="camel"):
    sequence: int  # rises with every record, repeats included
    type: Literal["Normal", "Warning"]
    subject: Subject
    reason: str  # one CamelCase word; the kubelet's, where it has one
    message: str
    first_time: str
    last_time: str
    count: int = 1
    cause: Cause | UnsetType = UNSET  # what `message` was made from, where code needs more than `reason`

    def published(self) -> "Event":
        """As our API shows it. Causes may change between releases, so they stay inside."""
        return structs.replace(self, cause=UNSET)
