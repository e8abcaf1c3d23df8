import zlib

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
    assert world.files.read(PATH) == b'{"version":1,"data":{"a":1},"crc32":%d}' % zlib.crc32(b'{"a":1}')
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
    world.host.add_disk("/state", 70)
    assert await ledger(world).save({"a": 1})
    assert not await ledger(world).save({"a": 2})
    assert await ledger(world).load() == {"a": 1}
    assert "No space left" in world.journal.events()[0].message


@simulated
async def test_a_changed_figure_is_noticed_unless_the_checksum_is_taken_out(world):
    await ledger(world).save({"a": 1})
    world.files.put(PATH, world.files.read(PATH).replace(b'"a":1', b'"a":3'))
    assert await ledger(world).load() is None
    world.files.put(PATH, '{"version": 1, "data": {"a": 3}}')
    assert await ledger(world).load() == {"a": 3}


@simulated
async def test_a_folder_in_its_place_is_set_aside_too(world):
    world.files.put(f"{PATH}.damaged", "")
    world.files.make_directory(PATH)
    assert await ledger(world).load() is None
    assert await ledger(world).save({"a": 1})


@simulated
async def test_a_disk_that_hangs_fails_the_save_and_holds_nobody_for_ever(world):
    recover = world.host.hang("/state")
    assert not await ledger(world).save({"a": 1})
    assert "does not answer" in world.journal.events()[-1].message
    recover()
    assert await ledger(world).save({"a": 1})


@simulated
async def test_a_damaged_file_that_cannot_be_moved_is_not_said_to_be_set_aside(world):
    world.files.put(PATH, "{")
    world.files.put(f"{PATH}.damaged/in-the-way", "")
    assert await ledger(world).load() is None
    assert "cannot set it aside" in world.journal.events()[-1].message
