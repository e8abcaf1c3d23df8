"""Why an image stays or went, and which thing a name means."""

import asyncio
import json
from datetime import datetime

import pytest
from aiohttp import web

from tests.support.asking import AskedNode, told
from tests.support.pods import container, manifest
from tests.support.pressure import IMAGES
from tests.support.sim import GIB, HOUR, MINUTE, simulated
from tests.support.sim_agent import MANIFESTS


@simulated
async def test_a_kept_image_names_the_line_that_keeps_it(world, tmp_path):
    node = AskedNode(
        world, tmp_path, "imageMaximumGCAge: 1h", "nodeagent:", "  keepImages: ['r.test/base:*']"
    )
    node.runtime.preload("r.test/base:1")
    await node.start()
    await node.run("web")
    await asyncio.sleep(2 * HOUR)
    answer = await node.why("base")
    assert (answer.cause, answer.next_at) == ("Kept", None)
    assert f"keepImages is r.test/base:* ({node.origin(3)})" in told(answer)
    assert "used by pod default/web-node" in (await node.why("busybox")).summary


@simulated
async def test_an_image_goes_at_the_time_given_and_is_then_explained_as_removed(world, tmp_path):
    node = AskedNode(world, tmp_path, "imageMaximumGCAge: 1h")
    image_id = node.runtime.preload("old:1")
    await node.start()
    await asyncio.sleep(10)
    assert (await node.why("old:1")).cause == "TooYoung"
    await asyncio.sleep(10 * MINUTE)
    due = datetime.fromisoformat((await node.why("old:1")).next_at).timestamp()
    await asyncio.sleep(due - world.clock.wall() - 2)
    assert (await node.why("old:1")).cause == "Unused"
    await asyncio.sleep(5)
    for name in ("old:1", "old", image_id[7:15]):
        answer = await node.why(name)
        assert answer.cause == "Removed"
        assert "never used in 1h" in answer.summary
        assert f"({node.origin(1)})" in told(answer)

    node.add("web", containers=[container(image="old:1", imagePullPolicy="Never")])
    assert "Removed docker.io/library/old:1" in told(await node.why_once("web", "ImageMissing"))
    await node.restart()
    await asyncio.sleep(5)
    assert "Not known: The agent started 5s ago" in told(await node.why("old:1"))


@simulated
async def test_an_image_removed_for_space_names_the_marks(world, tmp_path):
    node = AskedNode(world, tmp_path, "imageGCHighThresholdPercent: 60", "imageGCLowThresholdPercent: 50")
    node.runtime.preload("big:1", GIB)
    await node.start()
    node.leave(IMAGES, 30)
    await asyncio.sleep(10 * MINUTE)
    answer = await node.why("big:1")
    assert "% full (high threshold 60%" in answer.summary
    assert f"imageGCHighThresholdPercent is 60 ({node.origin(1)})" in told(answer)


@simulated
async def test_every_way_to_name_a_pod_or_an_image(world, tmp_path):
    node = AskedNode(world, tmp_path)
    image_id = node.runtime.preload("r.test:5000/team/app:1", aliases=["other:2"])
    node.runtime.preload("web")
    await node.start()
    await node.run("web")
    uid = node.view("web").pod.uid
    for name in ("web", "web-node", "default/web", "pod/default/web-node", "web.json", uid):
        assert (await node.why(name)).name == "default/web-node"
    for name in ("image/web", "web:latest", "docker.io/library/web"):
        assert (await node.why(name)).name == "docker.io/library/web:latest"
    for name in ("app", "app:1", "team/app", "r.test:5000/team/app", "other:2", image_id, image_id[7:12]):
        assert image_id[7:19] in told(await node.why(name))


@simulated
async def test_ambiguous_and_unknown_names_get_suggestions(world, tmp_path):
    node = AskedNode(world, tmp_path)
    for tag in "12":
        node.runtime.preload(f"r.test/app:{tag}")
    await node.start()
    await node.run("frontend")
    world.files.put(f"{MANIFESTS}/shop.json", json.dumps(manifest("frontend", {"namespace": "shop"})))
    await asyncio.sleep(5)
    for name, error, hint in (
        ("frontend", web.HTTPConflict, "default/frontend-node, shop/frontend-node."),
        ("app", web.HTTPConflict, "r.test/app:1, r.test/app:2."),
        ("busybx", web.HTTPNotFound, "Did you mean localhost/busybox:1?"),
        ("\x1b[2J", web.HTTPNotFound, r'"\u001b[2J"'),
    ):
        with pytest.raises(error) as raised:
            await node.why(name)
        assert hint in raised.value.text
