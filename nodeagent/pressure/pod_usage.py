"""How much of what runs short each pod holds, and what follows where that is not known. Pure."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from nodeagent.cri.state import RuntimeContainer
from nodeagent.pressure.layers import Layers
from nodeagent.pressure.signals import Filesystem, SignalObservation
from nodeagent.stats.storage import PodStorage, StorageUsage, Unmeasured

# A dead container that holds less is worth more for its last log than for its space.
LEAST_BYTES = 256 << 10
LEAST_INODES = 50


class PodUsage(Struct, frozen=True):
    amount: int  # in the signal's unit; a lower bound if anything is unmeasured
    unmeasured: tuple[Unmeasured, ...] = ()
    in_layers: int = 0  # a part of `amount`
    dead: dict[str, int | None] = {}  # by container ID: what its removal would free, if that is known
    containers: dict[str, int] = {}  # the part of each that runs, by name
    shared: int = 0  # beside `amount`: images that go once other pods, of no higher priority, have gone too


def disk_holding(
    reading: SignalObservation,
    disk: Filesystem,
    containers: Sequence[RuntimeContainer],
    layers: Layers,
    storage: PodStorage,
) -> PodUsage:
    """Dead containers count as running ones do."""
    by_inodes = reading.resource == "inodes"

    def on_this_disk(part: StorageUsage | None) -> int:
        if part is None or part.disk.device != disk.device:
            return 0
        return part.inodes if by_inodes else part.bytes

    unmeasured = storage.lacks if disk.holds_volumes else []
    in_layers, dead, running = 0, dict[str, int | None](), dict[str, int]()
    for container in containers:
        written: int | None = 0
        if disk.holds_layers:
            layer = layers.measured.get(container.id)
            written = (layer.inodes_used if by_inodes else layer.used_bytes) if layer else None
        if written is None:
            cause = layers.failures.get(container.id, "the runtime has not measured it")
            unmeasured.append(Unmeasured("layer", container.name, cause))
        in_layers += written or 0
        logged = on_this_disk(storage.log_files.get((container.name, str(container.attempt))))
        if container.state == "exited":
            dead[container.id] = None if written is None else written + logged
        else:
            running[container.name] = (written or 0) + logged
    kept = sum(map(on_this_disk, (*storage.ephemeral(), storage.termination_messages)))
    return PodUsage(in_layers + kept, tuple(unmeasured), in_layers, dead, running)


def upper_bounds(holdings: Mapping[str, PodUsage], used: int, used_by_layers: int | None) -> dict[str, int]:
    """What cannot be measured may hold all that no measured pod accounts for, and cannot hold more.

    So it is not passed over as if it were empty, nor blamed while another pod plainly holds more.
    """
    unaccounted = max(0, used - sum(each.amount for each in holdings.values()))
    in_other_layers = unaccounted
    if used_by_layers is not None:
        in_other_layers = max(0, used_by_layers - sum(each.in_layers for each in holdings.values()))

    def doubt(holding: PodUsage) -> int:
        kinds = {part.kind for part in holding.unmeasured}
        return min(unaccounted, in_other_layers) if kinds == {"layer"} else unaccounted if kinds else 0

    return {uid: holding.amount + doubt(holding) for uid, holding in holdings.items()}


def containers_to_remove(
    dead: Mapping[str, int | None], reading: SignalObservation, missing: int
) -> Collection[str]:
    """The largest, and as few as will do. If they will not do, also those whose size is not known."""
    least = LEAST_INODES if reading.resource == "inodes" else LEAST_BYTES
    sizes = {key: size for key, size in dead.items() if size is not None and size >= least}
    chosen = []
    for key in sorted(sizes, key=lambda key: -sizes[key]):
        chosen.append(key)
        if (missing := missing - sizes[key]) <= 0:
            return chosen
    return chosen + [key for key, size in dead.items() if size is None]
