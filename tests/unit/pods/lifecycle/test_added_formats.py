"""The formats and fields that are new in 0.2.0, as its agent wrote them on a simulated node.

Never edit or remove a sample.
"""

import hashlib
import json

import msgspec
import pytest

from nodeagent.cluster.node import cloud
from nodeagent.cri.requests import RegistryAuth
from nodeagent.csi.layout import VolumeData
from nodeagent.dra import checkpoint as claims
from nodeagent.dra.claims import HeldClaim
from nodeagent.images import pull_records
from nodeagent.images.credentials import Credential, Owner
from nodeagent.model import causes
from nodeagent.model.pod import Resources
from nodeagent.pods.lifecycle import record
from nodeagent.pods.lifecycle.state import RESOURCES_ANNOTATION
from nodeagent.pods.manifests.decode import pod_from_json
from nodeagent.pods.take_over import adopted
from nodeagent.pods.topology import checkpoint as topology
from nodeagent.pods.volumes.iscsi.disk import Use
from nodeagent.state import StateFile
from nodeagent.topology.assignment import PodAssignment
from tests.support.machine import ROOT
from tests.support.sim import simulated
from tests.unit.pods.lifecycle.test_stored_formats import holds

SAMPLES = ROOT / "tests/cases/state/added"
POD = record.PodRecord, record.FORMAT
FILES = {
    "adopted.json": (adopted.Adopted, adopted.FORMAT),
    "claims.json": (claims._StoredClaims, claims.FORMAT),
    "cloud-addresses.json": (cloud.SavedAddresses, cloud.FORMAT),
    "topology.json": (topology._StoredAssignments, topology.FORMAT),
    "pod-failed-with-cause.json": POD,
    "pod-stopped-with-cause.json": POD,
    "pod-resize-refused.json": POD,
    "pod-with-claim.json": POD,
    "pod-with-stop-signal.json": POD,
}
BARE_FILES = {
    "vol_data-staged.json": VolumeData,
    "vol_data-published.json": VolumeData,
    "image-pull-intent.json": pull_records._Intent,
    "image-pulled-record.json": pull_records._Record,
    "iscsi-use.json": Use,
}
ANNOTATIONS = [
    ("annotations-claims.json", claims.CLAIMS_ANNOTATION, list[HeldClaim]),
    ("annotations-claims.json", RESOURCES_ANNOTATION, Resources),
    ("annotations-topology.json", topology.TOPOLOGY_ANNOTATION, PodAssignment),
]


def sample(name):
    return (SAMPLES / name).read_bytes()


def is_whole(value, stored):
    return holds(json.loads(msgspec.json.encode(value)), stored)


async def opened(world, name):
    world.files.put("/state/file", sample(name))
    value = await StateFile(world.host, world.journal, "/state/file", *FILES[name]).load()
    assert world.reasons() == []
    return value


def test_no_sample_is_left_out():
    tested = {*FILES, *BARE_FILES, *(name for name, _, _ in ANNOTATIONS)}
    assert {path.name for path in SAMPLES.iterdir()} == tested


@pytest.mark.parametrize("name", FILES)
@simulated
async def test_a_stored_file_opens_whole(world, name):
    assert is_whole(await opened(world, name), json.loads(sample(name))["data"])


@pytest.mark.parametrize("name", BARE_FILES)
def test_a_file_without_an_envelope_opens_whole(name):
    assert is_whole(msgspec.json.decode(sample(name), type=BARE_FILES[name]), json.loads(sample(name)))


@pytest.mark.parametrize(("name", "key", "kind"), ANNOTATIONS, ids=[key for _, key, _ in ANNOTATIONS])
def test_a_containers_annotation_opens_whole(name, key, kind):
    text = json.loads(sample(name))[key]
    assert is_whole(msgspec.json.decode(text, type=kind), json.loads(text))


@simulated
async def test_recorded_causes_are_understood_without_their_messages(world):
    failure = (await opened(world, "pod-failed-with-cause.json")).failure
    failure = msgspec.structs.replace(failure, reason="Other", message="other words")
    assert failure.opened().cause == causes.DeadlineExceeded()
    [health] = (await opened(world, "pod-stopped-with-cause.json")).health.values()
    health = msgspec.structs.replace(health, failure="other words")
    assert health.opened().failure == causes.ProbeFailed("command ['false'] exited with 1", "Liveness")


@simulated
async def test_a_recorded_pod_still_has_its_claim(world):
    saved = await opened(world, "pod-with-claim.json")
    [main] = pod_from_json(bytes(saved.metadata), bytes(saved.spec), "").spec.containers
    assert [(claim.name, claim.request) for claim in main.resources.claims] == [("gpu", "main")]


@simulated
async def test_a_recorded_pull_still_admits_its_login_and_no_other(world):
    text = sample("image-pulled-record.json")
    world.runtime.preload("r.example/app:1")
    image = msgspec.structs.replace(
        await world.runtime.image("r.example/app:1"), id=json.loads(text)["imageRef"]
    )
    name = hashlib.sha256(image.id.encode()).hexdigest()
    world.files.put(f"/root/image_manager/pulled/sha256-{name}", text)
    access = pull_records.PullRecords(world.files, "/root").access(image, "r.example/app:1", "r.example/app")
    copy = Owner("Secret", "default", "copy", "2")
    assert access.admits(Credential(RegistryAuth("puller", "open-sesame"), copy))
    assert not access.admits(Credential(RegistryAuth("puller", "guess"), copy))
