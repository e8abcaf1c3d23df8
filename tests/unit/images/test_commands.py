"""`nodeagent images` and `nodeagent gc`, printing what a simulated collector answers."""

import asyncio
import re

import msgspec
import pytest

from nodeagent.cli import ask
from nodeagent.cli.main import main
from tests.support.images import ImageParts, create_container
from tests.support.sim import MINUTE, simulated


@pytest.fixture
def run(monkeypatch, capsys):
    def run(answer, *argv):
        asked = []
        monkeypatch.setattr(
            ask, "ask", lambda _, path, *rest: asked.append(path) or msgspec.json.encode(answer)
        )
        status = main(argv)
        out, err = capsys.readouterr()
        return status, re.sub(r"  +", " | ", out), err, asked[0]

    return run


async def node(world):
    world.configure(image_gc={"maximum_age": 10 * MINUTE})
    parts = ImageParts(world)
    parts.holds.sources_reported()
    world.runtime.preload("r.example/old:1")
    await create_container(world.runtime, world.runtime.preload("r.example/web:1"), "web\x1b[2J")
    job = await create_container(world.runtime, world.runtime.preload("r.example/job:1"), "job")
    await parts.collector.report()
    await asyncio.sleep(8 * MINUTE)
    await world.runtime.remove_sandbox(job)
    await parts.collector.report()
    await asyncio.sleep(3 * MINUTE)
    return parts.collector


@simulated
async def test_images_shows_last_use_why_and_when(world, run):
    status, out, _, _ = run(await (await node(world)).report(), "images")
    assert status == 0
    assert "r.example/old:1 | 10.0 MiB | never | now | never used in 11m" in out
    assert "r.example/job:1 | 10.0 MiB | 3m ago | in 7m | unused for 3m" in out
    assert r"r.example/web:1 | 10.0 MiB | now | - | used by pod default/web\x1b[2J" in out
    assert "high threshold 85%, low 80%" in out and "Layout: single." in out


@simulated
async def test_gc_says_what_would_go_what_failed_and_what_went(world, run):
    collector = await node(world)
    status, out, _, path = run(await collector.collect(True), "gc", "--dry-run")
    assert (status, path) == (0, "/nodeagent/v1/gc?dryRun=true") and "Would remove 1 of 4 images" in out
    world.runtime.faults.fail("remove_image")
    status, _, err, _ = run(await collector.collect(False), "gc")
    assert status == 1 and "error: cannot remove r.example/old:1: simulated failure" in err
    status, out, _, path = run(await collector.collect(False), "gc")
    assert (status, path) == (0, "/nodeagent/v1/gc?dryRun=false")
    assert "Removed 1 of 4 images, which freed 20.0 MiB" in out


@simulated
async def test_gc_fails_on_an_observer_unless_it_is_a_dry_run(world, run):
    world.configure(mode="observe")
    report = await (await node(world)).collect(False)
    assert run(report, "gc", "--dry-run")[0] == 0
    status, _, err, _ = run(report, "gc")
    assert status == 1 and "--observe-only" in err
