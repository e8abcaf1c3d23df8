"""The JSON of /nodeagent/v1/topology. The command imports this too."""

from msgspec import Struct


class CoreReport(Struct, frozen=True):
    socket: int
    cpus: tuple[int, ...]


class MemoryReport(Struct, frozen=True):
    """In bytes. `held` is what the memory manager has guaranteed to containers."""

    type: str
    allocatable: int
    held: int


class NumaNodeReport(Struct, frozen=True):
    id: int
    cores: tuple[CoreReport, ...]
    memory: tuple[MemoryReport, ...]
    devices: dict[str, tuple[str, ...]]  # IDs, by resource


class HeldMemory(Struct, frozen=True, rename="camel"):
    type: str
    size: int
    numa_nodes: tuple[int, ...]


class HolderReport(Struct, frozen=True):
    """A container that has something to itself."""

    uid: str
    pod: str  # with its namespace in front; empty if the agent knows only the UID
    container: str  # empty: the pod has a claim that no container names
    cpus: tuple[int, ...] = ()
    memory: tuple[HeldMemory, ...] = ()
    devices: dict[str, tuple[str, ...]] = {}  # by resource, or POOL/DEVICE by DRA driver


class TopologyReport(Struct, frozen=True, rename="camel"):
    cpu_manager_policy: str
    memory_manager_policy: str
    topology_manager_policy: str
    topology_manager_scope: str
    reserved_cpus: tuple[int, ...]
    shared_pool: tuple[int, ...]
    numa_nodes: tuple[NumaNodeReport, ...]
    holders: tuple[HolderReport, ...]
