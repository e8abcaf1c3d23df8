"""What is played, and what comes of it. All of it is plain JSON, so that a case can be saved and shrunk."""

from typing import Any

from msgspec import Struct


class Happening(Struct, frozen=True, omit_defaults=True):
    """One thing that is done to a pod or to the node. The next waits until all has settled."""

    kind: str
    arguments: dict[str, Any] = {}


class PodCase(Struct, frozen=True, omit_defaults=True):
    """One pod, in a namespace of its own that has the case's name."""

    name: str
    pod: dict[str, Any]
    objects: list[dict[str, Any]] = []  # ConfigMaps, Secrets and the like, made before the pod
    happenings: list[Happening] = []


class Batch(Struct, frozen=True, omit_defaults=True):
    """The cases that share one pair of labs."""

    seed: int
    settings: dict[str, Any]
    cases: list[PodCase]
    happenings: dict[int, Happening] = {}  # to the node, before the cases' happenings of that index


class Mismatch(Struct, frozen=True):
    """A path at which the two observations differ. None stands for nothing at that path."""

    path: str  # such as "containers/main/oci/process/oomScoreAdj"; its first part is the aspect
    kubelet: Any
    nodeagent: Any
