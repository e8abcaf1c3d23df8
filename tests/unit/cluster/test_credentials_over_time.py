"""The node's credentials, certificates and saved Services, while files, disks and addresses change."""

import asyncio
import base64
import errno
import json
from contextlib import nullcontext
from random import Random

import pytest
from msgspec.structs import astuple, replace

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.auth.credentials import Credentials, KubeconfigAccess
from nodeagent.cluster.auth.kubeconfig import Kubeconfig, KubeconfigField, Material
from nodeagent.cluster.certificates.serving import ServingCertificate, names_of
from nodeagent.cluster.certificates.signing import REQUESTS, CertificateSigning, Validity
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.model.node import Node
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.children import SimChildProcesses
from nodeagent.waiting import Live
from tests.support.certificates import Authority
from tests.support.sim import DAY, HOUR, MINUTE, simulated
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import NODE_PATH, join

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
    credentials = Credentials(world.host, world.clock, SimChildProcesses())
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
    """The cluster's signer, and a child process that makes keys and reads what that signer has issued."""

    def __init__(self, world):
        self.world, self.asked, self.issued, self.keeps = world, [], {}, slice(None)
        self.api, self.children = SimApiServer(world.clock), SimChildProcesses()
        self.children.installed["signing_request.py"] = self._tool
        self.approving = asyncio.Event()
        self.approving.set()
        self.api.subscribe(self._written)

    def issue(self, names=(), seconds=30 * DAY, pair=None):
        pair, now = pair or Authority().issue("node"), self.world.clock.wall()
        self.issued[pair] = Validity(now, now + seconds, names)
        return pair

    async def _tool(self, arguments, stdin, _):
        if arguments[0] == "read":
            found = [each for pair, each in self.issued.items() if stdin.startswith(split(pair)[0])]
            return json.dumps(astuple(found[0]) if found else None).encode()
        pair = Authority().issue("node")
        request = json.dumps([arguments[2:], pair.decode()])
        return json.dumps({"key": split(pair)[1].decode(), "request": request}).encode()

    def _written(self, write):
        if write.resource == "certificatesigningrequests" and write.old is None:
            names, pair = json.loads(base64.b64decode(write.new["spec"]["request"]))
            self.asked.append(tuple(names))
            self.world.start(self._sign(write.name, tuple(names), pair.encode()))

    async def _sign(self, request, names, pair):
        await self.approving.wait()
        certificate, _ = split(self.issue(names[self.keeps], pair=pair))
        self.api.patch(f"{REQUESTS}/{request}/status", {"status": {"certificate": inline(certificate)}})


def split(pair):
    start = pair.index(b"-----BEGIN PRIVATE KEY")
    return pair[:start], pair[start:]


def refuse_writes(world, monkeypatch, code):
    real = world.files.write

    def write(path, *arguments, **options):
        if not path.startswith("/var/lib/containerd"):
            raise OSError(code, "No room", path)
        real(path, *arguments, **options)

    monkeypatch.setattr(world.files, "write", write)


def serve(signer, *ips):
    world, random = signer.world, Random(1)
    node, issued, failures = Live(Node("n", ips, {}, {}, {})), Live(""), FailingCalls(world.journal)
    api = ApiClient(signer.api.connect(), 0, 0, random)
    signing = CertificateSigning("n", signer.children, world.clock, random, world.journal)
    world.start(
        ServingCertificate(api, signing, names_of(node), PKI, issued, world.host, world.clock, failures).run()
    )
    return node, issued, failures


@simulated
async def test_a_serving_certificate_is_asked_for_with_the_addresses_of_the_moment(world):
    signer = Signer(world)
    node, issued, _ = serve(signer)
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
async def test_a_stored_pair_for_another_address_is_replaced_once_whatever_the_signer_leaves_out(world):
    signer = Signer(world)
    world.files.put(f"{PKI}/kubelet-server-current.pem", signer.issue(("n", "10.0.0.1")).decode())
    signer.keeps = slice(1)
    serve(signer, "10.0.0.2")
    await asyncio.sleep(DAY)
    assert signer.asked == [("n", "10.0.0.2")]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@simulated
async def test_a_serving_pair_that_cannot_be_written_is_used_and_written_later(world, monkeypatch, code):
    signer = Signer(world)
    with monkeypatch.context() as full:
        refuse_writes(world, full, code)
        _, issued, failures = serve(signer, "10.0.0.1")
        await asyncio.sleep(HOUR)
    assert [issued.value.encode()] == list(signer.issued)
    assert "in memory only" in str(*failures.problems())
    await asyncio.sleep(2 * MINUTE)
    assert world.files.read(f"{PKI}/kubelet-server-current.pem") == issued.value.encode()
    assert not failures.problems()


async def join_by_kubeconfig(signer, **cluster):
    world = signer.world
    world.configure(cluster={"kubeconfig": "/etc/node.conf", **cluster}, server={"cert_dir": PKI})
    world.files.make_directory(PKI)
    credentials = Credentials(world.host, world.clock, signer.children)
    access = KubeconfigAccess(credentials, lambda _: nullcontext(signer.api.connect("bootstrap")))
    agent = await SimAgent(world, signer.api, children=signer.children, kubeconfig_access=access).start()
    await asyncio.sleep(MINUTE)
    return credentials, agent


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
    signer = Signer(world)
    put_kubeconfig(world, "/etc/bootstrap.conf", {"token": "t"})
    with monkeypatch.context() as full:
        refuse_writes(world, full, errno.ENOSPC)
        credentials, agent = await join_by_kubeconfig(
            signer, bootstrap_kubeconfig="/etc/bootstrap.conf", rotate_client_certificate=True
        )
    assert [(await credentials.current()).secrets.certificate] == list(signer.issued)
    assert [call.client for call in signer.api.trace if (call.verb, call.path) == ("create", REQUESTS)] == [
        "bootstrap"
    ]
    assert sum(problem.message.startswith("Cannot write") for problem in agent.problems()) == 2
    await asyncio.sleep(2 * MINUTE)
    assert f"{PKI}/kubelet-client-current.pem" in world.files.read("/etc/node.conf").decode()
    assert [world.files.read(f"{PKI}/kubelet-client-current.pem")] == list(signer.issued)
    assert not agent.problems() and not agent.messages("KubeconfigUnusable")


@simulated
async def test_an_expired_client_certificate_that_is_replaced_on_disk_is_taken_up(world):
    signer = Signer(world)
    world.files.put("/keys/pair", signer.issue(seconds=-1).decode())
    put_kubeconfig(world, "/etc/node.conf", dict.fromkeys(("client-certificate", "client-key"), "/keys/pair"))
    _, agent = await join_by_kubeconfig(signer, rotate_client_certificate=True)
    assert "has expired" in str(*agent.problems())
    world.files.put("/keys/pair", signer.issue().decode())
    await asyncio.sleep(MINUTE)
    assert not agent.problems() and signer.asked == [()]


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
        return secrets.certificate, secrets.authority, " ".join(map(str, agent.problems()))

    put(first, old)
    credentials, agent = await join_by_kubeconfig(Signer(world))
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
    assert len(agent.messages("KubeconfigUnusable")) == 4


@simulated
async def test_a_rotation_that_is_under_way_keeps_an_authority_that_was_edited_meanwhile(world):
    signer, new = Signer(world), Authority("new")
    signer.approving.clear()
    put_kubeconfig(world, "/etc/node.conf", {"token": "t"}, authority=Authority("old").pem)
    credentials, _ = await join_by_kubeconfig(signer, rotate_client_certificate=True)
    put_kubeconfig(world, "/etc/node.conf", {"token": "t"}, authority=new.pem)
    await asyncio.sleep(2 * MINUTE)
    signer.approving.set()
    await asyncio.sleep(HOUR)
    secrets = (await credentials.current()).secrets
    assert (secrets.authority, [secrets.certificate]) == (new.pem, list(signer.issued))


@simulated
async def test_services_that_cannot_be_saved_are_saved_later(world, monkeypatch):
    with monkeypatch.context() as full:
        refuse_writes(world, full, errno.ENOSPC)
        agent, _ = await join(world)
        await asyncio.sleep(10 * MINUTE)
    assert sum("services.json" in str(event) for event in agent.core.journal.events()) == 1
    await asyncio.sleep(2 * MINUTE)
    assert b"kubernetes" in world.files.read(f"{world.settings.value.state_dir}/services.json")


def put_embedded(world, pair):
    """As `kubeadm init` writes it."""
    certificate, key = map(inline, split(pair))
    put_kubeconfig(world, "/etc/node.conf", {"client-certificate-data": certificate, "client-key-data": key})


@simulated
async def test_an_embedded_pair_is_stored_before_any_is_issued_and_is_still_exchanged(world):
    signer, current = Signer(world), f"{PKI}/kubelet-client-current.pem"
    signer.approving.clear()
    first, corrected = signer.issue(), signer.issue()
    put_embedded(world, first)
    credentials, _ = await join_by_kubeconfig(signer, rotate_client_certificate=True)
    assert world.files.read(current) == first
    put_embedded(world, corrected)
    await asyncio.sleep(2 * MINUTE)
    assert world.files.read(current) == corrected
    assert (await credentials.current()).secrets.certificate == split(corrected)[0]
    signer.approving.set()
    await asyncio.sleep(HOUR)
    assert signer.asked == [()] and world.files.read(current) == list(signer.issued)[-1] != corrected
    assert (await credentials.current()).secrets.certificate == world.files.read(current)


@pytest.mark.parametrize(("rotates", "seconds"), [(False, DAY), (True, -1)])
@simulated
async def test_no_pair_is_stored_without_rotation_or_once_it_has_expired(world, rotates, seconds):
    signer = Signer(world)
    put_embedded(world, signer.issue(seconds=seconds))
    await join_by_kubeconfig(signer, rotate_client_certificate=rotates)
    assert world.files.names(PKI) == []


@simulated
async def test_in_a_cloud_the_serving_certificate_is_for_the_controllers_addresses(world):
    signer = Signer(world)
    world.configure(cluster={"external_cloud_provider": True, "request_serving_certificate": True})
    world.files.make_directory(world.settings.value.root_dir)
    await SimAgent(world, signer.api, children=signer.children).start()
    await asyncio.sleep(MINUTE)
    assert signer.asked == []
    listed = {"InternalIP": "10.0.0.7", "ExternalIP": "192.0.2.9", "InternalDNS": "n.internal"}
    addresses = [{"type": kind, "address": address} for kind, address in listed.items()]
    signer.api.patch(f"{NODE_PATH}/status", {"status": {"addresses": [*addresses, {"$patch": "replace"}]}})
    await asyncio.sleep(DAY)
    assert signer.asked == [("10.0.0.7", "192.0.2.9", "n.internal")]
