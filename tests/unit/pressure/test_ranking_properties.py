"""What holds of the eviction order for any pods."""

import itertools
import random

from msgspec import structs

from nodeagent.pressure.ranking import EvictionCandidate, rank
from tests.support.pods import make_pod

PODS = [make_pod(f"pod-{number}", priority=number % 3) for number in range(8)]


def is_over(each):
    return each.usage > each.request


def test_the_order_is_the_kubelets_and_using_more_never_helps():
    chance = random.Random(8)
    for _ in range(200):
        usages = [None, *range(6)]
        pods = [EvictionCandidate(pod, chance.choice(usages), chance.randrange(5)) for pod in PODS]
        ranked = rank(pods, "memory")
        assert ranked == rank(chance.sample(pods, len(pods)), "memory")
        measured = [each for each in ranked if each.usage is not None]
        assert ranked[len(ranked) - len(measured) :] == measured
        for first, later in itertools.combinations(measured, 2):
            assert is_over(first) or not is_over(later)
            assert is_over(first) != is_over(later) or first.priority <= later.priority
        grown = structs.replace(one := chance.choice(measured), usage=one.usage + 2)
        again = rank([grown if each is one else each for each in pods], "memory")
        assert again.index(grown) <= ranked.index(one)
