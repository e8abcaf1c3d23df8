import asyncio
import contextlib

import pytest
from prometheus_client import CollectorRegistry

from nodeagent.cri.errors import TimedOut
from nodeagent.cri.requests import RegistryAuth
from nodeagent.images.credentials import Credential, Keyring, Owner
from nodeagent.images.holds import ImageHolds
from nodeagent.images.pull_records import INTENT_SECONDS
from nodeagent.images.puller import ImageError, ImagePuller
from nodeagent.images.verification import PullVerifier
from tests.support.asking import AskedNode, told
from tests.support.images import POD, messages
from tests.support.sim import simulated, until

APP = "r.example/app:1"
LOGIN = RegistryAuth("puller", "open-sesame")
FOLDER = "/var/lib/kubelet/image_manager"
GATE = "featureGates: {KubeletEnsureSecretPulledImages: true}"


def secret(name, auth=LOGIN, uid="1"):
    return Keyring((("r.example", auth),), owner=Owner("Secret", "default", name, uid))


class Node:
    """One life of the agent. It is its own credential provider."""

    def __init__(self, world, policy="NeverVerifyPreloadedImages", allowlist=()):
        world.configure(pulls={"verification_policy": policy, "verification_allowlist": allowlist, "qps": 0})
        self.world, self.provided, self.lookups = world, [], 0
        self.image_id = world.runtime.registry.publish(APP, auth=LOGIN, seconds=5)
        rest = world.clock, world.journal
        self.verifier = PullVerifier(world.runtime, world.view, world.host, world.settings.value, *rest)
        parts = world.runtime, world.host, ImageHolds(), world.settings, *rest
        self.puller = ImagePuller(*parts, CollectorRegistry(), self, self.verifier)

    async def lookup(self, pod, image):
        self.lookups += 1
        return self.provided

    async def gets(self, *secrets, image=APP, policy="Never"):
        with contextlib.suppress(ImageError):
            async with self.puller.ready(POD, image, policy, None, secrets):
                return True
        return False

    async def pulls(self, *secrets, image=APP):
        return await self.gets(*secrets, image=image, policy="IfNotPresent")

    def files(self, folder):
        return [f"{FOLDER}/{folder}/{name}" for name in self.world.files.names(f"{FOLDER}/{folder}")]


@simulated
async def test_the_secret_that_pulled_counts_and_so_do_its_copy_and_its_new_password(world):
    node, wrong, new = Node(world), RegistryAuth("puller", "guess"), RegistryAuth("puller", "new")
    assert await node.pulls(secret("stale", wrong), secret("login"))
    assert not node.files("pulling")
    node = Node(world)
    assert not await node.gets() and not await node.pulls() and not await node.gets(secret("stale", wrong))
    assert not await node.gets(secret("login", new, uid="made anew"))
    assert await node.gets(secret("copy")) and await node.gets(secret("copy", new))
    stored = world.files.read(*node.files("pulled"))
    assert b'"copy"' in stored and b"open-sesame" not in stored and b"puller" not in stored


@simulated
async def test_a_login_counts_only_for_the_repository_that_took_it(world):
    node = Node(world)
    content = world.runtime.registry.resolve(APP, LOGIN).content
    assert world.runtime.registry.publish("open.example/app:1", layers=content.layers) == node.image_id
    assert await node.pulls(secret("login")) and await node.pulls(image="open.example/app:1")
    assert await node.gets(image="open.example/app:1") and not await node.gets()


@simulated
async def test_a_service_account_counts_for_itself_and_the_nodes_login_for_all(world):
    node = Node(world)
    first, second = ([Credential(LOGIN, Owner("ServiceAccount", "default", name, name))] for name in "ab")
    node.provided = first
    assert await node.pulls() and await node.gets()
    node.provided = second
    assert not await node.gets()
    node.provided = [Credential(LOGIN)]
    assert await node.pulls()
    node.provided, node.lookups = [], 0
    assert await node.gets() and node.lookups == 0


@pytest.mark.parametrize(
    ("policy", "allowlist", "allowed"),
    [
        ("NeverVerify", (), [APP, "r.example/kept:1", "r.example/kept"]),
        ("NeverVerifyPreloadedImages", (), ["r.example/kept:1", "r.example/kept"]),
        ("NeverVerifyAllowlistedImages", ("r.example/kept", "r.example/ap/*"), ["r.example/kept"]),
        ("NeverVerifyAllowlistedImages", ("r.example/*",), [APP, "r.example/kept:1", "r.example/kept"]),
        ("AlwaysVerify", (), []),
    ],
)
@simulated
async def test_each_policy(world, policy, allowlist, allowed):
    node, preloaded = Node(world, policy, allowlist), ("r.example/kept:1", "r.example/kept")
    for name in preloaded:
        world.runtime.preload(name)
    assert await node.pulls(secret("login"))
    assert [name for name in (APP, *preloaded) if await node.gets(image=name)] == allowed
    hints = [each for each in messages(world, "ImageNotVerified") if "matches only that very text" in each]
    assert len(hints) == ("r.example/kept" in allowlist)


@simulated
async def test_a_pull_that_fails_leaves_a_preloaded_image_preloaded(world):
    node = Node(world)
    world.start(node.verifier.run())
    world.runtime.preload(APP)
    assert not await node.gets(policy="Always")
    await asyncio.sleep(60)
    assert await node.gets()


@pytest.mark.parametrize("damage", [None, b"", b"\xff"])
@pytest.mark.parametrize("end", [asyncio.CancelledError, TimedOut])
@simulated
async def test_an_interrupted_pull_never_leaves_a_preloaded_image(world, monkeypatch, end, damage):
    node, pull = Node(world), world.runtime.pull_image
    world.runtime.registry.publish("r.example/app", auth=LOGIN)

    async def lands_unheard(*arguments):
        await pull(*arguments)
        assert not await node.gets(image="r.example/app:latest")
        raise end

    with monkeypatch.context() as patched, contextlib.suppress(asyncio.CancelledError):
        patched.setattr(world.runtime, "pull_image", lands_unheard)
        await node.pulls(secret("login"), image="r.example/app")
    if damage is not None:
        world.files.put(*node.files("pulling"), damage)
    node = Node(world)
    assert not await node.pulls(image="r.example/app")  # this failure must not take the intent away
    assert not await node.gets(image="r.example/app:latest")
    world.start(node.verifier.run())
    await until(lambda: not node.files("pulling"), 3 * INTENT_SECONDS)
    assert not await node.gets(secret("login"), image="r.example/app")
    assert await node.pulls(secret("login"), image="r.example/app")


@pytest.mark.parametrize("damage", [b"", b"{}", b"\xff", b"[" * 5000, "of another image"])
@simulated
async def test_a_damaged_record_admits_nobody_until_a_pull_mends_it(world, damage):
    node = Node(world)
    assert await node.pulls(secret("login"))
    (path,) = node.files("pulled")
    world.files.put(
        path, damage if isinstance(damage, bytes) else world.files.read(path).replace(b"6:", b"6:0")
    )
    assert not await node.gets() and not await node.gets(secret("login"))
    assert {e.subject.name for e in world.journal.events() if e.reason == "PullRecordUnusable"} == {path}
    assert await node.pulls(secret("login")) and await node.gets(secret("login"))


@simulated
async def test_what_cannot_be_recorded_is_not_pulled_or_not_shared(world):
    world.host.add_disk(FOLDER, 1 << 30)
    node = Node(world)
    world.files.set_read_only(FOLDER)
    assert not await node.pulls(secret("login")) and not world.runtime.registry.pulls
    assert "Failed to record image pull intent" in messages(world, "Failed")[0]
    world.files.set_read_only(FOLDER, False)
    pulling = world.start(node.pulls(secret("login")))
    await until(lambda: world.runtime.registry.pulls)
    world.files.set_read_only(FOLDER)
    assert await pulling and not await node.gets()


@simulated
async def test_a_record_goes_with_its_image_but_not_for_a_listing_that_is_older(world, monkeypatch):
    node, images = Node(world), world.runtime.images

    async def stale():
        listed = await images()
        await asyncio.sleep(10)
        return listed

    monkeypatch.setattr(world.runtime, "images", stale)
    world.start(node.verifier.run())
    assert await node.pulls(secret("login"))
    await asyncio.sleep(120)
    assert len(node.files("pulled")) == 1
    await world.runtime.remove_image(node.image_id)
    await until(lambda: not node.files("pulled"))


@simulated
async def test_why_knows_of_an_image_that_the_status_denies(world, tmp_path):
    node = await AskedNode(
        world, tmp_path, GATE, "imagePullCredentialsVerificationPolicy: AlwaysVerify"
    ).start()
    world.runtime.preload(APP)
    node.add("web", containers=[{"name": "main", "image": APP, "imagePullPolicy": "Never"}])
    assert node.origin(2) in told(await node.why_once("web", "ImageNotVerified"))
    waiting = node.container("web").state.waiting
    assert waiting.message == f'Container image "{APP}" is not present with pull policy of Never'
    assert not node.config.value.warnings


@simulated
async def test_nothing_is_recorded_while_the_gate_is_off(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.add("web", containers=[{"name": "main", "image": APP}])
    await node.until("web")
    assert world.files.info(FOLDER) is None and "pull-records" not in node.built.duties.loops
