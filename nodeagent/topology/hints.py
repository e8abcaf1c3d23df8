"""Topology hints: on which NUMA nodes each resource fits, and the best place for all of them together."""

import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec import Struct

from nodeagent.config.settings import TopologyManagerSettings
from nodeagent.topology.machine import NodeSet, Topology


class Hint(Struct, frozen=True):
    nodes: NodeSet | None = None  # None: anywhere
    preferred: bool = False  # not even an empty machine could serve it on fewer nodes


def node_sets(nodes: Iterable[int]) -> Iterator[NodeSet]:
    ordered = sorted(nodes)
    for width in range(1, len(ordered) + 1):
        yield from itertools.combinations(ordered, width)


def fewest_nodes(nodes: Collection[int], could_hold: Callable[[NodeSet], bool]) -> int:
    """How many an empty machine would need."""
    return len(next(filter(could_hold, node_sets(nodes)), nodes))


def hints_among(nodes: Iterable[int], fewest: int, has_room: Callable[[NodeSet], bool]) -> list[Hint]:
    return [Hint(each, len(each) == fewest) for each in node_sets(nodes) if has_room(each)]


def narrowness(nodes: NodeSet) -> tuple[int, int]:
    return len(nodes), _bits(nodes)


def merge_hints(
    offers: Sequence[Sequence[Hint]], topology: Topology, settings: TopologyManagerSettings
) -> Hint | None:
    """Each offer is one resource's hints, and is empty if it fits nowhere. None: the policy refuses."""
    everywhere, is_single = tuple(sorted(topology.nodes)), settings.policy == "single-numa-node"

    def rank(nodes: NodeSet) -> tuple[int, int, int]:
        by_distance = settings.prefer_closest and not is_single
        pairs = itertools.product(nodes, nodes) if by_distance else ()
        return len(nodes), sum(topology.nodes[a].distances.get(b, 0) for a, b in pairs), _bits(nodes)

    liked = [
        {hint.nodes for hint in offer if hint.nodes and hint.preferred and not (is_single and hint.nodes[1:])}
        for offer in offers
    ]
    if agreed := set.intersection(*liked) if liked else {everywhere}:
        best = min(agreed, key=rank)
        return Hint(None if is_single and best == everywhere else best, preferred=True)
    if settings.policy != "best-effort":
        return None
    # Nothing suits all. Of the nodes that one hint of each has in common, take as many as the widest needs.
    places = [{hint.nodes for hint in offer if hint.nodes} for offer in offers if offer]
    needed = max((min(map(len, each)) for each in places), default=0)
    overlaps = _overlaps(places, everywhere)
    return Hint(
        min(overlaps, key=lambda n: (len(n) > needed, abs(len(n) - needed), rank(n)), default=everywhere)
    )


def _overlaps(offers: Sequence[Collection[NodeSet]], nodes: NodeSet) -> list[NodeSet]:
    """Every set of nodes that one choice from each offer has in common, but for the empty one.

    Trying the choices takes seconds on 12 nodes. So they are counted: first those that have at least a set
    in common, and from that, by inclusion and exclusion, those that have just that set.
    """
    bits = {node: 1 << index for index, node in enumerate(nodes)}
    masks = range(1 << len(nodes))

    def over_supersets(counts: list[int], sign: int) -> list[int]:
        for bit in bits.values():
            counts = [n if mask & bit else n + sign * counts[mask | bit] for mask, n in enumerate(counts)]
        return counts

    ways = [1] * len(masks)
    for offer in offers:
        offered = {sum(bits.get(node, 0) for node in each) for each in offer}
        ways = list(map(operator.mul, ways, over_supersets([mask in offered for mask in masks], 1)))
    ways = over_supersets(ways, -1)
    return [tuple(node for node in nodes if mask & bits[node]) for mask in masks if mask and ways[mask]]


def _bits(nodes: NodeSet) -> int:
    return sum(1 << node for node in nodes)
