"""Replays the cases of tests/cases/parity on nodeagent alone. See docs/parity.md."""

import pytest

from tests.support.parity import recorded
from tests.support.parity.planted import PLANTS, planted

RECORDINGS = recorded.load()


@pytest.fixture(scope="module")
def amiss():
    return recorded.replay(RECORDINGS)


@pytest.mark.parametrize("name", RECORDINGS)
def test_it_goes_as_under_the_kubelet(amiss, name):
    assert amiss[name] == []


def test_a_recording_fails_when_its_difference_is_back():
    name = "containers-start-in-one-status"
    with planted([plant for plant in PLANTS if "HOLD_SECONDS" in plant.right]) as program:
        (problem,) = recorded.replay({name: RECORDINGS[name]}, program)[name]
    assert 'the kubelet never shows ["running", "Pending"]' in problem
