"""The node's credentials, certificates and saved Services, while files, disks and addresses change."""

import asyncio
import base64
import errno
import json

import pytest
from msgspec.structs import replace

from nodeagent.cluster import client_certificate, serving_certificate
from nodeagent.cluster.api import Listed
from nodeagent.cluster.credentials import Credentials
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.kubeconfig import Kubeconfig, KubeconfigField, Material
from nodeagent.cluster.pods.service_links import ServiceLinks
from nodeagent.cluster.signing import Validity
from nodeagent.model.node import Node
from nodeagent.waiting import Live
from tests.support.certificates import Authority
from tests.support.sim import DAY, HOUR, MINUTE, simulated

PKI = "/var/lib/kubelet/pki"


def inline(data):
    return base64.b64encode(data).decode()


def from_file(path):
    return Material(KubeconfigField(), file=path)


@simulated
async def test_files_are_followed_and_bad_or_hung_ones_leave_the_last_good_in_use(world):
    old, new = Authority("old"), Authority("new")
    world.files.put("/keys/ca", old.pem.decode())
    world.files.put("/keys/token", "first")
    credentials = Credentials(world.host, world.clock)
    await credentials.use(Kubeconfig("https://x", from_file("/keys/ca"), token=from_file("/keys/token")))

    async def in_use():
        await asyncio.sleep(MINUTE + 1)
        async with asyncio.timeout(11):
            secrets = (await credentials.current()).secrets
        return secrets.authority, secrets.token, " ".join(map(str, credentials.problems()))

    world.files.put("/keys/ca", new.pem.decode())
    world.files.put("/keys/token", "second")
    assert await in_use() == (new.pem, b"second", "")
    world.files.put("/keys/ca", "half a fi")
    *secrets, problem = await in_use()
    assert secrets == [new.pem, b"second"] and "holds no PEM certificate" in problem
    world.files.put("/keys/ca", old.pem.decode())
    recover = world.host.hang("/keys")
    *secrets, problem = await in_use()
    assert secrets == [new.pem, b"second"] and "/keys/ca: it does not answer" in problem
    recover()
    assert await in_use() == (old.pem, b"second", "")


class Signer:
    """Stands in for the cluster, and for the child process that reads certificates."""

    def __init__(self, world, monkeypatch, module):
        self.world, self.asked, self.issued, self.keeps = world, [], {}, slice(None)
        self.approving = asyncio.Event()
        self.approving.set()
        monkeypatch.setattr(module, "obtain_pair", self.obtain_pair)
        monkeypatch.setattr(module, "validity_of", self.validity_of)

    async def obtain_pair(self, api, node_name, names, journal):
        self.asked.append(tuple(names))
        await self.approving.wait()
        return self.issue(names[self.keeps])

    def issue(self, names=(), seconds=30 * DAY):
        pair, now = Authority().issue("node"), self.world.clock.wall()
        self.issued[pair] = Validity(now, now + seconds, names)
        return pair

    async def validity_of(self, pem):
        return self.issued.get(pem)


def refuse_writes(world, monkeypatch, code):
    def write(path, *_, **__):
        raise OSError(code, "No room", path)

    monkeypatch.setattr(world.files, "write", write)


def serve(world, *ips):
    node, issued, troubles = Live(Node("n", ips, {}, {}, {})), Live(""), FailingCalls(world.journal)
    seams = (world.host, world.clock, world.journal, troubles)
    world.start(serving_certificate.ServingCertificate(None, node, PKI, issued, *seams).run())
    return node, issued, troubles


@simulated
async def test_a_serving_certificate_is_asked_for_with_the_addresses_of_the_moment(world, monkeypatch):
    signer = Signer(world, monkeypatch, serving_certificate)
    node, issued, _ = serve(world)
    for ip, approves in (("10.0.0.1", True), ("10.0.0.2", False), ("10.0.0.3", True)):
        await asyncio.sleep(MINUTE)
        node.replace(replace(node.value, ips=(ip,)))
        await asyncio.sleep(0)
        signer.approving = asyncio.Event()
        if approves:
            signer.approving.set()
    await asyncio.sleep(DAY)
    assert signer.asked == [("n", "10.0.0.1"), ("n", "10.0.0.2"), ("n", "10.0.0.3")]
    assert signer.issued[issued.value.encode()].names == ("n", "10.0.0.3")


@simulated
async def test_a_stored_pair_for_another_address_is_replaced_once_whatever_the_signer_leaves_out(
    world, monkeypatch
):
    signer = Signer(world, monkeypatch, serving_certificate)
    world.files.put(f"{PKI}/kubelet-server-current.pem", signer.issue(("n", "10.0.0.1")).decode())
    signer.keeps = slice(1)
    serve(world, "10.0.0.2")
    await asyncio.sleep(DAY)
    assert signer.asked == [("n", "10.0.0.2")]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@simulated
async def test_a_serving_pair_that_cannot_be_written_is_used_and_written_later(world, monkeypatch, code):
    signer = Signer(world, monkeypatch, serving_certificate)
    with monkeypatch.context() as full:
        refuse_writes(world, full, code)
        _, issued, troubles = serve(world, "10.0.0.1")
        await asyncio.sleep(HOUR)
    assert [issued.value.encode()] == list(signer.issued)
    assert "in memory only" in str(*troubles.problems())
    await asyncio.sleep(2 * MINUTE)
    assert world.files.read(f"{PKI}/kubelet-server-current.pem") == issued.value.encode()
    assert not troubles.problems()


async def join(world, **cluster):
    world.configure(cluster={"kubeconfig": "/etc/node.conf", **cluster}, server={"cert_dir": PKI})
    credentials, troubles = Credentials(world.host, world.clock), FailingCalls(world.journal)
    seams = (world.host, world.clock, world.journal, troubles)
    certificate = client_certificate.ClientCertificate(None, credentials, world.settings.value, *seams)
    await certificate.load()
    world.start(certificate.run())
    await asyncio.sleep(MINUTE)
    return credentials, troubles, certificate


def put_kubeconfig(world, path, user, server="https://x", authority=None):
    trust = (
        {"certificate-authority-data": inline(authority)} if authority else {"insecure-skip-tls-verify": True}
    )
    config = {
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server, **trust}}],
        "users": [{"name": "u", "user": user}],
    }
    world.files.put(path, json.dumps(config))


@simulated
async def test_a_node_joins_from_a_disk_that_takes_nothing(world, monkeypatch):
    signer = Signer(world, monkeypatch, client_certificate)
    put_kubeconfig(world, "/etc/bootstrap.conf", {"token": "t"})
    with monkeypatch.context() as full:
        refuse_writes(world, full, errno.ENOSPC)
        credentials, troubles, _ = await join(
            world, bootstrap_kubeconfig="/etc/bootstrap.conf", rotate_client_certificate=True
        )
    assert [(await credentials.current()).secrets.certificate] == list(signer.issued)
    assert len(troubles.problems()) == 2
    await asyncio.sleep(2 * MINUTE)
    assert f"{PKI}/kubelet-client-current.pem" in world.files.read("/etc/node.conf").decode()
    assert [world.files.read(f"{PKI}/kubelet-client-current.pem")] == list(signer.issued)
    assert not troubles.problems() and "KubeconfigUnusable" not in world.reasons()


@simulated
async def test_an_expired_client_certificate_that_is_replaced_on_disk_is_taken_up(world, monkeypatch):
    signer = Signer(world, monkeypatch, client_certificate)
    world.files.put("/keys/pair", signer.issue(seconds=-1).decode())
    put_kubeconfig(world, "/etc/node.conf", dict.fromkeys(("client-certificate", "client-key"), "/keys/pair"))
    _, troubles, _ = await join(world, rotate_client_certificate=True)
    assert "has expired" in str(*troubles.problems())
    world.files.put("/keys/pair", signer.issue().decode())
    await asyncio.sleep(MINUTE)
    assert not troubles.problems() and signer.asked == [()]


@simulated
async def test_an_edited_kubeconfig_is_taken_up_unless_it_is_bad_or_names_another_server(world):
    old, new = Authority("old"), Authority("new")
    first, second = old.issue("node"), new.issue("node")

    def put(pair, authority, **cluster):
        user = dict.fromkeys(("client-certificate-data", "client-key-data"), inline(pair))
        put_kubeconfig(world, "/etc/node.conf", user, authority=authority.pem, **cluster)

    async def in_use(after=2 * MINUTE):
        await asyncio.sleep(after)
        secrets = (await credentials.current()).secrets
        return secrets.certificate, secrets.authority, " ".join(map(str, certificate.problems()))

    put(first, old)
    credentials, _, certificate = await join(world)
    identity = await credentials.current()
    await asyncio.sleep(HOUR)
    assert await credentials.current() is identity
    put(second, new)
    await asyncio.sleep(2)
    await credentials.replace(identity)  # as after a 401
    assert await in_use(after=1) == (second, new.pem, "")
    for cause, spoil in (
        ("not a usable pair", lambda: put(first[:200], old)),
        ("not a kubeconfig", lambda: world.files.put("/etc/node.conf", "apiVer")),
        ("cannot read", lambda: world.files.remove("/etc/node.conf")),
        ("names another server", lambda: put(first, old, server="https://y")),
    ):
        spoil()
        *secrets, problem = await in_use()
        assert secrets == [second, new.pem] and cause in problem
    put(first, old)
    assert await in_use() == (first, old.pem, "")
    assert world.reasons() == ["KubeconfigUnusable"] * 4


@simulated
async def test_a_rotation_that_is_under_way_keeps_an_authority_that_was_edited_meanwhile(world, monkeypatch):
    signer, new = Signer(world, monkeypatch, client_certificate), Authority("new")
    signer.approving.clear()
    put_kubeconfig(world, "/etc/node.conf", {"token": "t"}, authority=Authority("old").pem)
    credentials, *_ = await join(world, rotate_client_certificate=True)
    put_kubeconfig(world, "/etc/node.conf", {"token": "t"}, authority=new.pem)
    await asyncio.sleep(2 * MINUTE)
    signer.approving.set()
    await asyncio.sleep(HOUR)
    secrets = (await credentials.current()).secrets
    assert (secrets.authority, [secrets.certificate]) == (new.pem, list(signer.issued))


@simulated
async def test_services_that_cannot_be_saved_are_used_and_saved_later(world, monkeypatch):
    class Api:
        async def watch(self, *_):
            yield Listed([{"metadata": {"namespace": "a", "name": "web", "uid": "u"}, "spec": {}}])
            await asyncio.Event().wait()

    links = ServiceLinks(Api(), world.host, world.journal, "/state", lambda: None)
    with monkeypatch.context() as full:
        refuse_writes(world, full, errno.ENOSPC)
        world.start(links.run())
        await asyncio.sleep(HOUR)
    assert list(links.feed.answer) == ["u"] and world.reasons() == ["StateNotSaved"]
    await asyncio.sleep(2 * MINUTE)
    assert b"web" in world.files.read("/state/services.json")
