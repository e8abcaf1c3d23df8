"""Replays the cases of tests/cases/parity on nodeagent alone. See docs/parity.md."""

import pytest

from tests.support.parity import recorded

RECORDINGS = recorded.load()


@pytest.fixture(scope="module")
def amiss():
    return recorded.replay(RECORDINGS)


@pytest.mark.parametrize("name", RECORDINGS)
def test_it_goes_as_under_the_kubelet(amiss, name):
    assert amiss[name] == []
