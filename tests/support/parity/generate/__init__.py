"""Makes batches of cases from a seed.

    batch(seed, size)    a node's settings, and pods with their objects and happenings; the same each time
    coverage(cases)      which of the supported Pod fields they reach

The API server accepts every case, and most pods run. A lab must be set up as stage.py says.
To add a field, draw it in the file of its topic; a unit test fails until it is reached.
"""

from tests.support.parity.case import Batch, PodCase
from tests.support.parity.generate import flaws, gated, node, pods, storage, story
from tests.support.parity.generate.draft import Dice, Draft, Room
from tests.support.parity.generate.fields import coverage

__all__ = ["batch", "coverage"]


def batch(seed, size):
    dice = Dice(f"node {seed}")
    settings, room = node.settings(dice, size), Room(size)
    settings |= node.real_node_settings(Dice(f"real node {seed}"))
    settings["featureGates"] |= Dice(f"gates {seed}").some(0.75, **dict.fromkeys(gated.GATES, True))
    cases = [_case(Draft(seed, index, settings, room)) for index in range(size)]
    return Batch(seed, settings, cases, story.of_node(dice))


def _case(draft):
    pod = pods.pod(draft)
    if draft.chance(0.1):
        flaws.spoil(draft, pod)
    happenings = story.of_pod(draft, pod)
    if (dice := Dice(f"storage {draft.name}")).chance(0.15):
        storage.add_volumes(draft, dice, pod)
    gated.add_fields(draft, Dice(f"gated {draft.name}"), pod, happenings)
    return PodCase(draft.name, pod, draft.objects, happenings)
