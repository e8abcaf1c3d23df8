import pytest

from nodeagent.state import StateFile
from tests.support.sim import simulated

PATH = "/state/ledger.json"


def ledger(world):
    return StateFile(world.host, world.journal, PATH, dict[str, int], version=1)


@simulated
async def test_what_is_saved_is_loaded_and_private(world):
    assert await ledger(world).load() is None
    assert await ledger(world).save({"a": 1})
    assert await ledger(world).load() == {"a": 1}
    assert world.files.read(PATH) == b'{"version":1,"data":{"a":1}}'
    assert (world.files.info(PATH).mode, world.files.info("/state").mode) == (0o600, 0o700)
    assert world.reasons() == []


@pytest.mark.parametrize(
    "text",
    [b"", b"\0\0\0", b'{"version":1,"da', b'{"version":2,"data":{}}', b'{"version":1,"data":{"a":"x"}}'],
)
@simulated
async def test_a_damaged_file_is_set_aside_with_a_warning(world, text):
    world.files.put(PATH, text)
    assert await ledger(world).load() is None
    assert (world.files.info(PATH), world.files.read(f"{PATH}.damaged")) == (None, text)
    assert world.reasons() == ["StateDamaged"]


@simulated
async def test_a_full_disk_leaves_the_previous_state_whole(world):
    world.host.add_disk("/state", 40)
    assert await ledger(world).save({"a": 1})
    assert not await ledger(world).save({"a": 2})
    assert await ledger(world).load() == {"a": 1}
    assert "No space left" in world.journal.events()[0].message
