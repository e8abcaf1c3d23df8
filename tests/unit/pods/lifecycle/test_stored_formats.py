"""What a release has stored, every later one must open. Never edit or remove a sample; add a folder."""

import asyncio
import json
import zlib
from pathlib import Path

import msgspec
import pytest
import yaml
from google.protobuf.json_format import Parse

from nodeagent.cluster.pods import service_links
from nodeagent.cri import api_pb2 as pb
from nodeagent.cri import decode
from nodeagent.cri.requests import ContainerConfig, IdRange, SandboxConfig
from nodeagent.cri.verbose import Details
from nodeagent.devices import checkpoint as devices
from nodeagent.images import records as images
from nodeagent.model.causes import DeadlineExceeded
from nodeagent.model.problem import Refusal
from nodeagent.pods.features import id_ranges
from nodeagent.pods.lifecycle import record, rules
from nodeagent.pods.lifecycle.observer import instance_of
from nodeagent.pods.lifecycle.resize import differing
from nodeagent.pods.manifests.decode import pod_from_api, pod_from_json, static_pod
from nodeagent.pods.setup.labels import container_annotations, container_labels, sandbox_labels
from nodeagent.state import StateFile
from tests.support.pods import IMAGE, SEEN
from tests.support.sim import simulated
from tests.support.sim_agent import MANIFESTS, SimAgent

SAMPLES = Path(__file__).parents[3] / "cases/state/1"
ROOT = "/var/lib/kubelet"
FILES = {
    "pod-running.json": (record.PodRecord, record.FORMAT),
    "pod-finished.json": (record.PodRecord, record.FORMAT),
    "images.json": (images._Saved, images.FORMAT),
    "user-namespaces.json": (dict[str, IdRange], id_ranges.FORMAT),
    "devices.json": (devices._Stored, devices.FORMAT),
    "services.json": (service_links.Saved, service_links.FORMAT),
}


def sample(name):
    return (SAMPLES / name).read_bytes()


def stored(name):
    return json.loads(sample(name))["data"]


def holds(whole, part):
    """A later release may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def web():
    return static_pod(yaml.safe_load(sample("web.yaml")), "web.yaml", "lab", SEEN)


def put_record(world, data):
    text = json.dumps(data).encode()
    envelope = b'{"version":1,"data":%s,"crc32":%d}' % (text, zlib.crc32(text))
    world.files.put(f"{ROOT}/pods/{data['metadata']['uid']}/nodeagent.json", envelope)


async def started_with(world, data):
    """An agent that finds this record, and hears nothing from its API server."""
    put_record(world, data)
    world.configure(cluster={"kubeconfig": "/etc/kubernetes/kubeconfig"})
    return await SimAgent(world).start()


@pytest.mark.parametrize("name", FILES)
@simulated
async def test_a_stored_file_opens_whole(world, name):
    world.files.put("/state/file", sample(name))
    value = await StateFile(world.host, world.journal, "/state/file", *FILES[name]).load()
    assert world.reasons() == []
    assert holds(json.loads(msgspec.json.encode(value)), stored(name))


def test_a_recorded_pod_is_the_one_that_its_manifest_describes():
    data = stored("pod-running.json")
    recalled = pod_from_json(json.dumps(data["metadata"]).encode(), json.dumps(data["spec"]).encode(), "")
    assert (recalled.uid, recalled.spec) == (web().uid, web().spec)


@simulated
async def test_a_pod_that_was_recorded_as_finished_stays_so(world):
    agent = await started_with(world, stored("pod-finished.json"))
    await asyncio.sleep(60)
    assert (agent.status("job").phase, agent.status("job").reason) == ("Failed", "DeadlineExceeded")
    assert await world.runtime.sandboxes() == []
    assert agent.core.manager.state_of(agent.view("job").pod.uid).failure.cause == DeadlineExceeded()


@simulated
async def test_a_record_opens_even_if_its_manifest_would_now_be_refused(world):
    data = stored("pod-finished.json")
    data["spec"]["activeDeadlineSeconds"] = -1
    with pytest.raises(Refusal):
        pod_from_api({"metadata": data["metadata"], "spec": data["spec"]})
    agent = await started_with(world, data)
    assert agent.view("job").pod.spec.active_deadline_seconds == -1
    assert agent.messages("StateDamaged") == []


@simulated
async def test_an_agent_started_on_a_running_pod_and_its_record_restarts_nothing(world):
    world.configure(node_name="lab")
    agent, runtime = SimAgent(world), world.runtime
    old_sandbox, old_container = (json.loads(sample(name)) for name in ("sandbox.json", "container.json"))
    config = SandboxConfig("web-lab", "default", web().uid, labels=old_sandbox["labels"])
    sandbox_id, image = await runtime.run_sandbox(config), await runtime.image(IMAGE)
    labels = container_labels(web(), web().spec.containers[0])
    main = ContainerConfig(
        "main", image.id, IMAGE, 1, ("httpd", "-f"), labels=labels, annotations=old_container["annotations"]
    )
    await runtime.start_container(main_id := await runtime.create_container(sandbox_id, main, config))
    # The simulated runtime chooses its own IDs.
    text = json.dumps(stored("pod-running.json"))
    put_record(
        world, json.loads(text.replace(old_sandbox["id"], sandbox_id).replace(old_container["id"], main_id))
    )
    world.files.put(f"{MANIFESTS}/web.yaml", sample("web.yaml"))
    await agent.start()
    await asyncio.sleep(60)
    [status] = agent.status("web-lab").container_statuses
    assert (status.container_id.partition("://")[2], status.ready, status.restart_count) == (main_id, True, 1)
    assert status.last_state.terminated.message == "first try\n"
    calls = ("run_sandbox", "start_container", "stop_container", "stop_sandbox")
    assert [runtime.faults.calls[name] for name in calls] == [1, 1, 0, 0]


def test_a_running_sandbox_is_still_ours():
    message = Parse(sample("sandbox.json"), pb.PodSandbox())
    sandbox = decode.sandbox(message, None)
    assert (sandbox.owner, sandbox.uid) == (ROOT, web().uid)
    assert holds(sandbox_labels(web(), ROOT), dict(message.labels))


@simulated
async def test_a_running_container_keeps_its_history_and_is_not_taken_for_changed(world):
    status = decode.container_status(Parse(sample("container.json"), pb.ContainerStatus()), Details())
    instance, [main] = instance_of(status, "sandbox"), web().spec.containers
    assert (instance.attempt, instance.restart_delay) == (1, 10)
    assert instance.hash and not rules.has_changed(main, instance)
    assert instance.resources.limits and differing(main.resources, instance.resources) == []
    stored, written = dict(status.annotations), container_annotations(web(), main, 1)
    ports = "io.kubernetes.container.ports"  # JSON, whose keys have no order
    assert json.loads(stored.pop(ports)) == json.loads(written.pop(ports))
    assert holds(stored, written)
    checkpoint = devices.DeviceCheckpoint(world.host, world.journal, "/state", "boot")
    checkpoint.recover("uid", "main", status.annotations[devices.DEVICES_ANNOTATION])
    assert checkpoint.held("example.com/zero") == {"zero0", "zero1"}
