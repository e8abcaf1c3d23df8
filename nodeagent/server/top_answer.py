"""The JSON of /nodeagent/v1/top. The command imports this too. None is "not measured"."""

from nodeagent.server.answers import Answer


class ContainerUse(Answer, frozen=True):
    name: str
    cpu_millicores: float | None
    memory_bytes: int  # the working set
    cpu_limit_millicores: int | None
    memory_limit_bytes: int | None


class PodUse(Answer, frozen=True):
    namespace: str
    name: str
    uid: str
    cpu_millicores: float | None
    memory_bytes: int | None
    cpu_limit_millicores: int | None  # None unless each container has one, and the pod is ours
    memory_limit_bytes: int | None
    containers: tuple[ContainerUse, ...]


class NodeUse(Answer, frozen=True):
    name: str
    cpu_millicores: float | None
    memory_bytes: int | None
    cpu_capacity_millicores: int
    memory_capacity_bytes: int


class TopAnswer(Answer, frozen=True):
    time: str
    node: NodeUse
    pods: tuple[PodUse, ...]  # by namespace and name
