"""What a fleet consists of, and which node has which name, number and shard. Pure."""

import zlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.cluster.api.seam import Json
from nodeagent.config.sources import File
from nodeagent.model.node import Taint
from nodeagent.model.pod import LabelSelector
from nodeagent.model.problem import Problem, UsageError
from nodeagent.sim.identity import MOST_NODES
from nodeagent.sim.registry import DEFAULT_SIZE, Layer
from nodeagent.sim.scenario.model import ScenarioImage, ScenarioMachine
from nodeagent.sim.scenario.read_images import ImageList
from nodeagent.sim.scenario.script import Script
from nodeagent.sim.scenario.section import Dice

MAX_NODES = MOST_NODES - 1
USUAL_NAME, USUAL_COUNT = "sim", 10
USUAL_USER = "65532"  # not root, so that runAsNonRoot stops no pod

SIMULATED = "nodeagent/simulated"  # a label and a taint
FLEET_LABEL, GROUP_LABEL, SHARD_LABEL = "nodeagent/fleet", "nodeagent/group", "nodeagent/shard"
ZONE_LABEL = "topology.kubernetes.io/zone"


class NodeGroup(Struct, frozen=True):
    name: str
    count: int | None  # None: a share of what the other groups leave
    machine: ScenarioMachine
    labels: dict[str, str] = {}
    zones: tuple[str, ...] = ()
    taints: tuple[Taint, ...] = ()
    resources: dict[str, int] = {}  # the extended ones
    drop_ins: tuple[File, ...] = ()
    devices: dict[str, tuple[Json, ...]] = {}  # by DRA driver, as a ResourceSlice lists them


class PodRule(Struct, frozen=True):
    selector: LabelSelector
    namespace: str  # empty: any
    container: str  # empty: as for an annotation that names none
    script: Script


class FleetPlan(Struct, frozen=True):
    name: str
    groups: tuple[NodeGroup, ...]
    images: ImageList
    rules: tuple[PodRule, ...]
    dice: Dice
    control_plane_flags: dict[str, tuple[str, ...]]  # by program

    @property
    def dra_drivers(self) -> list[str]:
        return sorted({driver for group in self.groups for driver in group.devices})

    def image(self, name: str) -> ScenarioImage:
        """Every name exists. A pattern may leave out what Docker's short names do."""
        found = self.images.listed.get(name) or self.images.listed.get(name.partition("@")[0])
        spellings = (name, name.removeprefix("docker.io/"), name.removeprefix("docker.io/library/"))
        for pattern, entry in () if found else self.images.patterns.items():
            if any(fnmatchcase(spelling, pattern) for spelling in spellings):
                found = entry.image(name, self.dice)
                break
        return with_user(found or ScenarioImage(name, (Layer(name, DEFAULT_SIZE),)))


def with_user(image: ScenarioImage) -> ScenarioImage:
    return image if image.user else replace(image, user=USUAL_USER)


class Shard(Struct, frozen=True):
    index: int = 0
    count: int = 1

    def __str__(self) -> str:
        return f"{self.index}-of-{self.count}"

    def has(self, node_name: str) -> bool:
        return zlib.crc32(node_name.encode()) % self.count == self.index


def node_name(group: str, index: int) -> str:
    return f"{group}-{index}"


def group_of(name: str) -> str:
    """Empty if no node of a fleet could have that name."""
    group, _, index = name.rpartition("-")
    return group if index.isdecimal() else ""


def counts_for(groups: Sequence[NodeGroup], total: int | None) -> dict[str, int]:
    """Groups without a count share what the others leave. Otherwise all keep their proportions."""
    fixed = {group.name: group.count for group in groups if group.count is not None}
    free = {group.name: 1 for group in groups if group.count is None}
    if total is None:
        total = sum(fixed.values()) + USUAL_COUNT * len(free)
    if free and total >= sum(fixed.values()):
        shares = fixed | _shares(free, total - sum(fixed.values()))
    else:
        shares = _shares(fixed if any(fixed.values()) else dict.fromkeys(fixed, 1), total)
    return {group.name: shares.get(group.name, 0) for group in groups}


def require_within_limit(counts: Mapping[str, int], source: str = "") -> None:
    if sum(counts.values()) > MAX_NODES:
        raise UsageError(Problem(f"a fleet has at most {MAX_NODES} nodes", "Ask for fewer.", source))


def _shares(weights: dict[str, int], total: int) -> dict[str, int]:
    """By the largest remainder."""
    parts = {name: divmod(weight * total, sum(weights.values())) for name, weight in weights.items()}
    left = total - sum(whole for whole, _ in parts.values())
    lucky = sorted(parts, key=lambda name: -parts[name][1])[:left]
    return {name: whole + (name in lucky) for name, (whole, _) in parts.items()}


def renumber(numbers: Mapping[str, int], names: Sequence[str]) -> dict[str, int]:
    """A node keeps its number, which gives its pod range. All shards number all nodes, so that they agree."""
    kept = {name: numbers[name] for name in names if name in numbers}
    taken = set(kept.values())
    free = (number for number in range(1, MOST_NODES) if number not in taken)
    return {name: kept.get(name) or next(free) for name in names}
