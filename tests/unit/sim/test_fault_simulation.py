"""The means of `scripts/faults --simulated`. CI runs its seeds apart from the tests."""

import asyncio
import os
import subprocess
import sys
from random import Random

import pytest

from tests.support.faults.simulated.faults import Fuse
from tests.support.faults.simulated.life import live
from tests.support.faults.simulated.loop import AgentProcess, RepeatableLoop
from tests.support.faults.simulated.node import NodeUnderTest, Shape
from tests.support.faults.simulated.planted import BUGS, places_of
from tests.support.faults.simulated.seams import FaultyHost, FaultyRuntime

DIGESTS = "from tests.support.faults.simulated.life import live; print(*(live(s).digest() for s in {}))"


def test_a_seed_gives_one_trace_whatever_ran_before_and_however_strings_hash():
    seeds = [0, 1, 2, 3]
    here = [live(seed).digest() for seed in seeds]
    elsewhere = subprocess.run(
        [sys.executable, "-c", DIGESTS.format(seeds[::-1])],
        env=os.environ | {"PYTHONHASHSEED": "12345"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert elsewhere.stdout.split() == here[::-1]
    assert len(set(here)) == len(seeds)


def test_every_planted_bug_still_has_its_one_place_in_the_source():
    assert [bug.name for bug in BUGS if len(places_of(bug)) != 1] == []


def on_a_node(test):
    async def main():
        node = NodeUnderTest(Random(0), Shape())
        node.process = process = AgentProcess()
        await test(node, process, FaultyHost(node, process, node.host))

    RepeatableLoop().run(main())


@pytest.mark.parametrize("steps", range(4))
def test_a_kill_ends_disk_work_at_any_change_and_no_clean_up_reaches_the_node(steps):
    async def test(node, process, host):
        runtime = FaultyRuntime(node, process, node.runtime)

        def work():
            try:
                for name in "abcd":
                    host.files.make_directory(f"/work/{name}")
            finally:
                host.files.remove("/work")

        async def agent():
            try:
                await host.offload_at("/work", work)
            finally:
                late = asyncio.create_task(runtime.pull_image("late", None, None))
                await asyncio.gather(late, host.offload(host.files.remove, "/work"))

        node.host.files.make_directory("/work")
        node.injector.fuse = Fuse(steps, only_changes=True, operation="", cuts_power=False)
        process.start(agent())
        await asyncio.sleep(60)
        assert node.host.files.names("/work") == list("abcd"[:steps])
        assert (node.runtime.registry.pulls, process.tasks) == ([], {})

    on_a_node(test)


def test_a_power_cut_keeps_what_was_flushed_and_no_mount_or_cgroup():
    async def test(node, process, host):
        files = node.host.files
        await node.safety.add_foreign_things()
        files.put("/state/old", b"old")
        await asyncio.sleep(60)
        files.write("/state/recent", b"recent")
        files.write("/state/flushed", b"flushed", durable=True)
        files.make_directory("/state/memory")
        node.host.mounts.mount_tmpfs("/state/memory", 100, 0o777)
        files.write("/state/memory/file", b"x")
        committed, used = node.host.checkpoint(), files.disk("/").used
        files.write("/state/old", b"replaced")
        files.remove("/state/flushed")
        files.write("/state/new", b"new")

        node.runtime.reboot()
        assert node.host.cut_power(committed, is_lost=lambda: True) == 1
        assert files.names("/state") == ["flushed", "memory", "old", "recent"]
        assert [files.read(f"/state/{name}") for name in ("old", "flushed", "recent")] == [
            b"old",
            b"flushed",
            b"",
        ]
        assert files.disk("/").used == used - len("recent")
        assert (files.names("/state/memory"), node.host.machine.cgroups) == ([], {})

    on_a_node(test)
