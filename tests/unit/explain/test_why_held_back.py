"""Why a pod waits for what the node lacks, runs without a field, or outlives its manifest's directory."""

import asyncio

from nodeagent.cluster.pods.decoding import decode_pod
from tests.support.asking import AskedNode, told
from tests.support.pods import SEEN, container, manifest
from tests.support.sim import simulated
from tests.support.sim_agent import MANIFESTS


@simulated
async def test_a_pod_that_we_cannot_serve_is_not_said_to_have_failed(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.add("web", volumes=[{"name": "v", "fc": {}}])
    answer = await node.why_once("web", "Refused")
    assert "spec.volumes[0].fc" in answer.summary and told(answer).count("spec.volumes[0].fc") == 1
    assert answer.next.startswith("It stays Pending") and "change its manifest" in answer.next


@simulated
async def test_ignored_fields_and_ephemeral_containers_come_after_the_cause(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    debug = container("debug", image="absent:1", imagePullPolicy="Never")
    item = manifest("web", {"uid": "1"}, workloadRef={}, ephemeralContainers=[debug])
    node.want(decode_pod(item, None, SEEN)[0])
    said = told(await node.why_once("web", "Healthy"))
    assert "Ignored: spec.workloadRef: Kubernetes 1.34 has no such field" in said
    assert "Also: Ephemeral container debug cannot start: its image absent:1 is not on the node" in said


@simulated
async def test_a_pod_whose_directory_hangs_says_why_it_runs_on(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.add("web")
    await node.until("web")
    world.host.hang(MANIFESTS)
    node.add("other")
    await asyncio.sleep(30)
    assert "Manifest: is out of reach" in told(await node.why_once("web", "Healthy"))
