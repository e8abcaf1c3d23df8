import asyncio
import re

import pytest

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.requests import ContainerConfig, SandboxConfig
from nodeagent.pods.logs import rotated
from nodeagent.pods.logs.files import log_tail
from nodeagent.pods.logs.rotation import LogRotator
from tests.support.sim import MIB, simulated

FOLDER = "/var/log/pods/default_web_1"
MAX_SIZE = 1000


class Talker:
    """A running container that writes numbered lines of about 100 bytes."""

    @classmethod
    async def start(cls, world, name="main"):
        self = cls()
        self.world, self.path, self.lines = world, f"{FOLDER}/{name}/0.log", 0
        world.files.make_directory(f"{FOLDER}/{name}")
        image = world.runtime.preload("app:1")
        sandbox = SandboxConfig(name, "default", name, log_directory=FOLDER)
        sandbox_id = await world.runtime.run_sandbox(sandbox)
        config = ContainerConfig(name, image, log_path=f"{name}/0.log")
        self.id = await world.runtime.create_container(sandbox_id, config, sandbox)
        await world.runtime.start_container(self.id)
        return self

    async def write(self, count):
        for _ in range(count):
            self.lines += 1
            self.world.runtime.container(self.id).log.write(f"{self.lines:060}")
            await asyncio.sleep(0.01)

    def names(self):
        return self.world.files.names(self.path.rpartition("/")[0])

    def numbers(self):
        return [int(line) for line in log_tail(self.world.files, self.path, MIB, MIB).split()]


def rotate(world, *talkers, max_files=4):
    world.configure(logs={"max_size": MAX_SIZE, "max_files": max_files})
    rotator = LogRotator(world.runtime, world.host, world.settings, world.clock, world.journal)
    world.start(rotator.run())
    for talker in talkers:
        rotator.track(talker.id, talker.path)
    return rotator


@simulated
async def test_the_newest_files_are_kept_under_the_kubelets_names(world):
    talker = await Talker.start(world)
    rotate(world, talker)
    await talker.write(105)
    stamp = r"0\.log\.\d{8}-\d{6}"
    assert re.fullmatch(rf"0\.log {stamp}\.gz {stamp}\.gz {stamp}", " ".join(talker.names()))
    assert talker.numbers() == list(range(71, 106))


@simulated
async def test_the_logs_of_a_container_that_began_after_the_agent_are_compressed_too(world):
    talker = await Talker.start(world)
    rotate(world).track(talker.id, talker.path, started=world.clock.wall() + 1)
    await talker.write(105)
    assert [name.endswith(".gz") for name in talker.names()] == [False, True, True, False]


@simulated
async def test_names_keep_their_order_when_the_clock_is_set_back(world):
    path = f"{FOLDER}/0.log"
    for number, now in enumerate((2e9, 2e9, 1e9)):
        world.files.put(path, str(number))
        rotated.rotate(world.files, path, 9, now)
    assert [world.files.read(each) for each in rotated.rotations(world.files, path)] == [b"0", b"1", b"2"]


@simulated
async def test_a_kill_between_rename_and_reopen_is_repaired(world):
    talker = await Talker.start(world)
    await talker.write(3)
    rotated.rotate(world.files, talker.path, 4, world.clock.wall())
    world.files.put(f"{FOLDER}/main/.half-compressed.tmp", b"")
    await talker.write(3)
    rotate(world, talker)
    await talker.write(3)
    assert len(talker.names()) == 2 and world.files.info(talker.path).size > 0
    assert talker.numbers() == list(range(1, 10))


@simulated
async def test_a_failed_reopen_is_undone_reported_and_tried_again(world):
    talker = await Talker.start(world)
    rotate(world, talker)
    world.runtime.faults.fail("reopen_log", RuntimeFailure("busy"))
    await talker.write(15)
    assert talker.names() == ["0.log"]
    await asyncio.sleep(11)
    assert (len(talker.names()), world.reasons()) == (2, ["LogRotationFailed"])
    assert talker.numbers() == list(range(1, 16))


@simulated
async def test_a_reopen_that_times_out_and_yet_happens_loses_nothing(world):
    talker = await Talker.start(world)
    rotate(world, talker)
    world.runtime.faults.time_out("reopen_log")
    await talker.write(25)
    await asyncio.sleep(11)
    assert talker.numbers() == list(range(1, 26))


@simulated
async def test_a_container_that_has_just_ended_keeps_its_log_without_a_warning(world):
    talker = await Talker.start(world)
    await talker.write(15)
    world.runtime.container(talker.id).exit(0)
    rotator = rotate(world, talker)
    await asyncio.sleep(1)
    rotator.forget(talker.id)
    await asyncio.sleep(60)
    assert (talker.names(), world.reasons()) == (["0.log"], [])


@simulated
async def test_neither_slow_compression_nor_a_stuck_container_delays_a_rotation(world, monkeypatch):
    stuck, talker = await Talker.start(world, "stuck"), await Talker.start(world)
    reopen_log = world.runtime.reopen_log

    async def offload_at(path, work, *arguments):
        await asyncio.sleep(1000 if work is rotated.compress_older else 0)
        return work(*arguments)

    async def reopen(container_id):
        await asyncio.sleep(1000 if container_id == stuck.id else 0)
        await reopen_log(container_id)

    monkeypatch.setattr(world.host, "offload_at", offload_at)
    monkeypatch.setattr(world.runtime, "reopen_log", reopen)
    rotate(world, stuck, talker)
    await asyncio.gather(stuck.write(15), talker.write(105))
    assert len(talker.names()) == 4
    assert talker.numbers() == list(range(71, 106))


@simulated
async def test_a_lower_limit_takes_effect_at_once(world):
    talker = await Talker.start(world)
    rotate(world, talker)
    await talker.write(5)
    world.configure(logs={"max_size": 100})
    await asyncio.sleep(0.01)
    assert len(talker.names()) == 2


@pytest.mark.parametrize("loss", ["file", "folder", "replaced"])
@simulated
async def test_a_live_log_that_is_lost_is_reopened_and_rotated_as_before(world, loss):
    talker = await Talker.start(world)
    rotate(world, talker)
    await talker.write(3)
    if loss == "replaced":
        world.files.write(talker.path, b"")
    else:
        world.files.remove(talker.path if loss == "file" else FOLDER)
    await asyncio.sleep(30)
    await talker.write(15)
    assert (talker.numbers(), len(talker.names())) == (list(range(4, 19)), 2)
    assert [(event.reason, event.count) for event in world.journal.events()] == [("LogReopened", 1)]


@simulated
async def test_a_log_that_hangs_is_named_and_holds_up_no_other(world):
    stuck, talker = await Talker.start(world, "stuck"), await Talker.start(world)
    recover = world.host.hang(f"{FOLDER}/stuck")
    rotate(world, stuck, talker)
    await stuck.write(15)
    await talker.write(15)
    await asyncio.sleep(60)
    assert (len(stuck.names()), len(talker.names())) == (1, 2)
    (event,) = world.journal.events()
    assert event.reason == "LogRotationFailed" and stuck.path in event.message
    recover()
    await asyncio.sleep(60)
    assert len(stuck.names()) == 2
