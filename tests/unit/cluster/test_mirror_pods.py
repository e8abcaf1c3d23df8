"""Mirror pods follow their static pods, also where a UID and a name part ways."""

import asyncio
import json

import pytest

from nodeagent.pods.paths import RECORD_NAME, pods_directory
from nodeagent.pods.sources import PodUpdate
from tests.support.pods import NODE_NAME, container, make_pod, manifest
from tests.support.sim import MINUTE, simulated
from tests.support.sim_agent import MANIFESTS
from tests.support.sim_cluster import PODS, join


def mirrors(api):
    return {
        pod["metadata"]["name"].removesuffix(f"-{NODE_NAME}"): pod["status"]["phase"]
        for pod in api.items(PODS)
    }


@pytest.mark.parametrize(("spec", "phase"), [({}, "Running"), ({"runtimeClassName": "none"}, "Pending")])
@simulated
async def test_a_static_pod_with_a_fixed_uid_is_mirrored_under_its_new_name_alone(world, spec, phase):
    agent, api = await join(world)
    for name in ("old", "new"):
        pod = manifest(name, {"uid": "fixed"}, containers=[container(name)], **spec)
        world.files.put(f"{MANIFESTS}/pod.json", json.dumps(pod))
        await asyncio.sleep(MINUTE)
        assert agent.status(name).phase == phase
        assert mirrors(api) == {name: phase}


@simulated
async def test_a_static_pod_that_returns_while_its_nameless_folder_is_removed_is_mirrored(world):
    agent, api = await join(world)
    await asyncio.sleep(5)
    await agent.stop()
    folder = f"{pods_directory(world.settings.value)}/fixed"
    world.files.make_directory(folder)
    world.files.put(f"{folder}/{RECORD_NAME}", "damaged")
    await agent.start()

    def put_back(uid):
        if (view := agent.core.manager.view(uid)) and view.pod.metadata.name == "lost":
            agent.core.sources.publish("file", PodUpdate([make_pod("web", {"uid": "fixed"})]))

    agent.core.manager.subscribe(put_back)
    await asyncio.sleep(MINUTE)
    assert mirrors(api) == {"web": "Running"}


@simulated
async def test_a_mirror_that_counts_the_restarts_of_an_earlier_life_is_replaced(world):
    agent, api = await join(world)
    agent.add("web")
    await asyncio.sleep(MINUTE)
    (old,) = api.items(PODS)
    counted = [old["status"]["containerStatuses"][0] | {"restartCount": 3}]
    api.patch(f"{PODS}/web-{NODE_NAME}/status", {"status": {"containerStatuses": counted}})
    await asyncio.sleep(MINUTE)
    (new,) = api.items(PODS)
    assert new["metadata"]["uid"] != old["metadata"]["uid"]
    assert new["status"]["containerStatuses"] == old["status"]["containerStatuses"]
