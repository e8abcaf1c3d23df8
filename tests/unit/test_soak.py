"""The verdict of `scripts/bench soak`."""

import pytest

from scripts.benchmark.soak import HELD, verdict

STEADY = {"memory": 70, "anonymous": 48, "descriptors": 55, "threads": 12, "tasks": 98, "mounts": 48}


def hour(**added):
    """The keywords give, by round, what is added to a figure."""
    return [
        STEADY | {"pods": 9 * n} | {key: STEADY[key] + more(n) for key, more in added.items()}
        for n in range(120)
    ]


@pytest.mark.parametrize("key", HELD)
def test_one_more_in_every_tenth_round_is_growth(key):
    assert verdict(hour(**{key: lambda n: n // 10}))["grown"] == [key]


def test_the_warm_up_a_passing_peak_and_the_allowance_are_not():
    found = verdict(
        hour(memory=lambda n: min(n, 30), descriptors=lambda n: 40 * (n > 115), tasks=lambda n: 2 * (n > 80))
    )
    assert found["grown"] == []
    assert [found[period]["pods"] for period in ("early", "middle", "late")] == [396, 666, 936]


def test_too_few_rounds_give_no_verdict():
    with pytest.raises(SystemExit, match="3 rounds are too few"):
        verdict(hour()[:3])
