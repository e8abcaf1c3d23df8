"""What containerd 2.1 lacks, through the real client on the simulated runtime."""

import pytest
from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.sim.server import serve
from tests.support.runtime_contract import BUSYBOX, Subject
from tests.support.sim import World


@pytest.fixture
async def served(tmp_path_factory):
    runtime = World().runtime
    runtime.preload(BUSYBOX)
    async with (
        serve(runtime, str(tmp_path_factory.mktemp("cri") / "sock")) as endpoint,
        CriRuntime(endpoint, "", 10, True, CollectorRegistry()) as client,
    ):
        yield runtime, client


async def test_metrics_arrive_with_their_descriptors(served):
    runtime, client = served
    runtime.has_metrics = True
    subject = Subject(client)
    container_id = await subject.start(await subject.sandbox())
    keys = {each.name: each.label_keys for each in await client.metric_descriptors()}
    [sandbox] = await client.sandbox_metrics()
    [container] = sandbox.containers
    [memory] = [metric for metric in container.metrics if metric.kind == "gauge"]
    assert {metric.name for metric in sandbox.metrics + container.metrics} == keys.keys()
    assert (container.id, memory.value) == (container_id, runtime.container(container_id).memory())
    assert dict(zip(keys[memory.name], memory.label_values, strict=True))["container"] == "main"


async def test_image_calls_carry_the_handler(served):
    runtime, client = served
    runtime.images_per_handler = True
    image_id = await client.pull_image("app", None, None, "crun")
    assert ((await client.image("app", "crun")).handler, await client.image("app")) == ("crun", None)
    await client.remove_image(image_id, "crun")
    assert await client.image("app", "crun") is None
