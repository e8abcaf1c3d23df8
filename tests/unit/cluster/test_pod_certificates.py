import asyncio
import json

import pytest

from nodeagent.cluster.api.errors import NotFound
from nodeagent.cluster.certificates.signing_request import make_pod_key
from nodeagent.cluster.pods.certificates import OVERDUE_SECONDS
from nodeagent.host.children import ChildFailed
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.children import SimChildProcesses
from tests.support.asking import questions, told
from tests.support.parity.demos.pod_certificates import described
from tests.support.signer import ISSUES, REFRESH_AFTER, REQUESTS, Signer
from tests.support.sim import HOUR, simulated, until
from tests.support.sim_agent import SimAgent, is_held_back
from tests.support.sim_cluster import DEFAULT, PODS, with_volume

SOURCE = {"signerName": ISSUES, "keyType": "ED25519", "credentialBundlePath": "bundle.pem"}
BUNDLE = "/var/lib/kubelet/pods/{}/volumes/kubernetes.io~projected/v/bundle.pem"


class Node(SimAgent):
    def __init__(self, world, has_gate=True):
        children, self.keys_made, self.child_failure = SimChildProcesses(), 0, None
        children.installed["signing_request.py"] = self._make_key
        super().__init__(world, SimApiServer(world.clock), children=children)
        world.configure(gates=frozenset(["PodCertificateRequest"] * has_gate))
        world.files.make_directory(world.settings.value.root_dir)
        self.signer = Signer(self.api, world.clock.wall)
        self.api.create(f"{DEFAULT}/serviceaccounts", {"metadata": {"name": "web"}})
        pod = with_volume("web", {"projected": {"sources": [{"podCertificate": SOURCE}]}})
        self.api.create(PODS, pod | {"spec": pod["spec"] | {"serviceAccountName": "web"}})

    async def _make_key(self, arguments, *_):
        if self.child_failure:
            raise self.child_failure
        self.keys_made += 1
        return json.dumps(make_pod_key(arguments[1], arguments[2].encode())).encode()

    async def request(self, within=60):
        """The one that is pending."""
        (found,) = await until(lambda: [r for r in self.api.items(REQUESTS) if "status" not in r], within)
        return found

    async def run_pod(self):
        self.signer.decide(await (await self.start()).request())
        await self.until("web")
        return self

    @property
    def bundle(self):
        return self.world.files.read(BUNDLE.format(self.view("web").pod.uid))

    async def why(self):
        await asyncio.sleep(30)
        return told(await questions(self)[0]("web"))


@simulated
async def test_a_refresh_begins_when_the_signer_says_and_the_old_files_serve_meanwhile(world):
    node = await Node(world).run_pod()
    before = node.bundle
    await asyncio.sleep(REFRESH_AFTER - 10)
    assert len(node.api.items(REQUESTS)) == 1 and not any("podcert" in path for path in node.api.watched())
    request = await node.request(within=25)
    await asyncio.sleep(OVERDUE_SECONDS + 5)
    assert node.bundle == before and "waits for the signer" in node.messages("FailedMount")[-1]
    node.signer.decide(request)
    await until(lambda: node.bundle != before, 1)
    assert described(node.bundle, node.bundle) == "Ed25519 CN=web CN=signer"
    assert node.bundle[:120] != before[:120] and node.container("web").restart_count == 0


@simulated
async def test_a_refresh_that_is_denied_is_final_and_leaves_the_files(world):
    node = await Node(world).run_pod()
    before = node.bundle
    node.signer.decide(await node.request(within=HOUR), "Denied")
    await asyncio.sleep(2 * REFRESH_AFTER)
    assert "was permanently denied" in node.messages("FailedMount")[-1]
    assert node.bundle == before and len(node.api.items(REQUESTS)) == 2


@simulated
async def test_after_a_restart_the_pod_keeps_its_files_until_it_has_new_ones(world):
    node = await Node(world).run_pod()
    before = node.bundle
    await node.restart()
    request = await node.request()
    node.process("web").exit(1)
    await node.until(
        "web", lambda status: status.holds("Ready") and status.container_statuses[0].restart_count
    )
    assert node.bundle == before
    node.signer.decide(request)
    await until(lambda: node.bundle != before)


@simulated
async def test_a_deleted_request_is_made_again_and_a_deleted_pod_is_waited_for_no_longer(world):
    node = await Node(world).start()
    node.api.delete(f"{REQUESTS}/{(await node.request())['metadata']['name']}")
    name = (await node.request())["metadata"]["name"]
    assert f'default/{name} waits for the signer "{ISSUES}"' in await node.why()
    node.api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    await until(lambda: not any("podcert" in path for path in node.api.watched()))


@simulated
async def test_why_names_what_keeps_a_request_from_being_made(world):
    def not_served(at, old, new):
        if at.resource == "podcertificaterequests":
            raise NotFound("the server could not find the requested resource", 404)

    node = Node(world)
    node.api.admission.append(not_served)
    node.child_failure = ChildFailed("out of memory")
    assert "cannot make a key: out of memory" in await (await node.start()).why()
    node.child_failure = None
    await asyncio.sleep(120)
    assert "--runtime-config=certificates.k8s.io/v1alpha1=true" in await node.why()
    node.api.admission.clear()
    await node.request()
    assert node.keys_made == 1


@simulated
async def test_a_clock_that_is_ahead_causes_no_storm(world):
    node = await Node(world).start()
    signer = Signer(node.api, lambda: world.clock.wall() - 2 * HOUR)
    for _ in range(100):
        await asyncio.sleep(1)
        signer.answer()
    assert len(node.api.items(REQUESTS)) == 2


@simulated
async def test_without_the_gate_the_pod_waits_and_nothing_is_asked(world):
    node = await Node(world, has_gate=False).start()
    assert "needs the feature gate PodCertificateRequest" in (await node.until("web", is_held_back)).message
    assert not node.api.items(REQUESTS)


def test_a_key_type_of_a_later_release_is_named():
    with pytest.raises(SystemExit, match="unknown key type 'MLDSA'; use one of RSA3072"):
        make_pod_key("MLDSA", b"uid")
