"""Topology hints: on which NUMA nodes each resource fits, and the best place for all of them together."""

import itertools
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
    masks = [{_bits(hint.nodes) for hint in offer if hint.nodes} for offer in offers if offer]
    needed = max((min(mask.bit_count() for mask in each) for each in masks), default=0)
    common = {_bits(everywhere)}
    for each in masks:
        common = {one & other for one in common for other in each}
    overlaps = [tuple(node for node in everywhere if mask >> node & 1) for mask in common if mask]
    return Hint(
        min(overlaps, key=lambda n: (len(n) > needed, abs(len(n) - needed), rank(n)), default=everywhere)
    )


def _bits(nodes: NodeSet) -> int:
    return sum(1 << node for node in nodes)
