"""A state file whose disk does not answer."""

import asyncio

from nodeagent.state import StateFile
from tests.support.sim import MINUTE, simulated


@simulated
async def test_it_is_named_and_waited_for_and_never_taken_for_missing_or_damaged(world):
    ledger = StateFile(world.host, world.journal, "/state/ledger.json", dict[str, int], version=1)
    await ledger.save({"a": 1})
    recover = world.host.hang("/state")
    loading = asyncio.ensure_future(ledger.load())
    await asyncio.sleep(5 * MINUTE)
    assert not loading.done() and world.reasons() == ["StateNotRead"]
    assert [hung.path for hung in world.host.hung_paths()] == ["/state/ledger.json"]
    recover()
    assert await loading == {"a": 1}
