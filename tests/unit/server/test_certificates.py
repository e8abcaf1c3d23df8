"""Certificates and authorities that change on disk while the server runs."""

import asyncio
import errno
import http.client
import os
import shutil
import ssl
from datetime import UTC, datetime

import pytest

from nodeagent.config.settings import ServerSettings
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.host.seam import PathHung
from nodeagent.journal import Journal
from nodeagent.server import own_pair, self_signed, tls
from nodeagent.sim.children import SimChildProcesses
from nodeagent.testing import wait_until
from nodeagent.waiting import Live
from tests.support.certificates import Authority


@pytest.fixture(autouse=True)
def every_caller_gets_a_fresh_look(monkeypatch):
    monkeypatch.setattr(tls, "FRESH_SECONDS", 0)
    monkeypatch.setattr(tls, "_CALLERS_PATIENCE", 10)


def der(pem):
    return ssl.PEM_cert_to_DER_cert(pem.decode().partition(ssl.PEM_FOOTER)[0] + ssl.PEM_FOOTER)


async def served(site):
    def ask():
        with site.connect(site.port) as connection:
            return connection.getpeercert(binary_form=True)

    return await asyncio.to_thread(ask)


def problems(server):
    return " ".join(map(str, server.problems))


async def test_a_pair_is_followed_through_a_mismatch_junk_and_absence(site):
    first, second = (Authority().issue(name) for name in "ab")
    async with site.server(cert_file=site.write("crt", first), key_file=site.write("key", first)) as server:
        for cause, spoil in (
            ("not a usable", lambda: site.write("crt", second[:100])),
            ("No such file", (site.folder / "crt").unlink),
            ("does not belong to the key", lambda: site.write("crt", second)),
        ):
            spoil()
            assert await served(site) == der(first) and cause in problems(server)
        site.write("key", second)
        assert await served(site) == der(second) and not server.problems


async def test_a_pair_of_another_key_type_behind_a_link_replaces_the_old_one(site):
    rsa = (site.pki / "kubelet.crt").read_bytes() + (site.pki / "kubelet.key").read_bytes()
    link, elliptic = site.folder / "current", Authority().issue("a")
    link.symlink_to(site.write("elliptic", elliptic))
    async with site.server(cert_file=str(link), key_file=str(link)):
        for name, pair in (("rsa", rsa), ("elliptic", elliptic)):
            link.unlink()
            link.symlink_to(site.write(name, pair))
            assert await served(site) == der(pair)


async def test_a_pair_put_into_the_cert_dir_is_served_and_not_overwritten_half_way(site):
    before, ours = (site.pki / "kubelet.crt").read_bytes(), Authority().issue("a")
    async with site.server():
        (site.pki / "kubelet.key").unlink()
        site.write("pki/kubelet.crt", ours)
        assert await served(site) == der(before)
        site.write("pki/kubelet.key", ours)
        assert await served(site) == der(ours)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_a_removed_authority_is_out_on_open_connections_and_resumed_sessions(site, version):
    old, new = Authority("old"), Authority("new")
    client = old.client("admin", site.folder)
    client.maximum_version = version

    def connect(session=None):
        connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=10)
        connection.connect()
        connection.sock = client.wrap_socket(connection.sock, session=session)
        return connection

    def status(connection):
        connection.request("GET", "/pods")
        answer = connection.getresponse()
        answer.read()
        return answer.status

    def rotate():
        lasting = connect()
        assert status(lasting) == 200
        site.write("ca.pem", old.pem + new.pem)
        assert status(lasting) == 200
        site.write("ca.pem", b"half a fi")
        fresh = connect()
        assert status(fresh) == 200
        resumed = connect(session := fresh.sock.session)
        assert status(resumed) == 200 and resumed.sock.session_reused
        site.write("ca.pem", new.pem)
        for attempt in (connect, lambda: lasting, lambda: resumed, lambda: connect(session)):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                status(attempt())
        for connection in (lasting, fresh, resumed):
            connection.close()

    async with site.server(anonymous=False, client_ca_file=site.write("ca.pem", old.pem)):
        await asyncio.to_thread(rotate)
        assert await site.status("/pods", site.port, new.client("admin", site.folder)) == 200


async def test_requests_read_no_file_and_yet_a_removed_authority_is_noticed(site, monkeypatch):
    old, reads, read = Authority("old"), [], tls._read_file
    monkeypatch.setattr(tls, "_read_file", lambda path: reads.append(path) or read(path))

    def scrape():
        lasting = http.client.HTTPSConnection(
            "127.0.0.1", site.port, timeout=10, context=old.client("admin", site.folder)
        )

        def is_served():
            try:
                lasting.request("GET", "/pods")
                return lasting.getresponse().read() is not None
            except (ssl.SSLError, ConnectionError):
                return False

        assert all(is_served() for _ in range(30)) and len(reads) < 15
        site.write("ca.pem", Authority("new").pem)
        wait_until(lambda: not is_served(), "the end of the connection", timeout=10)
        lasting.close()

    async with site.server(anonymous=False, client_ca_file=site.write("ca.pem", old.pem)):
        await asyncio.to_thread(scrape)


async def test_a_users_own_pair_in_the_cert_dir_is_never_replaced(site):
    short_lived = Authority("vault")
    pair = short_lived.issue("node") + short_lived.pem
    site.write("pki/kubelet.crt", pair)
    site.write("pki/kubelet.key", pair)
    async with site.server():
        assert await served(site) == der(pair)
    assert own_pair.is_due(Authority("node-1-ca@1700000000").pem, [])  # the kubelet's


async def test_files_that_hang_keep_no_caller_waiting(site, monkeypatch):
    monkeypatch.setattr(tls, "_CALLERS_PATIENCE", 0.01)
    pair = Authority().issue("a")
    async with site.server(cert_file=(path := site.write("pair", pair)), key_file=path):
        os.unlink(path)
        os.mkfifo(path)
        try:
            assert [await served(site) for _ in range(3)] == [der(pair)] * 3
        finally:
            os.close(os.open(path, os.O_RDWR))


class Own:
    """A ServingTls with a self-signed pair, whose maker runs in this process and reuses one key."""

    def __init__(self, site, monkeypatch):
        self.names, self.issued, self.host = ["node-1"], Live(""), LinuxHost()
        settings = ServerSettings(cert_dir=str(site.pki))
        children = SimChildProcesses()
        children.installed["self_signed.py"] = self._make
        self.tls = tls.ServingTls(
            settings, lambda: self.names, self.issued, self.host, children, Journal(SystemClock())
        )
        key = self_signed.serialization.load_pem_private_key(
            (site.pki / "kubelet.key").read_bytes(), None, unsafe_skip_rsa_key_validation=True
        )
        monkeypatch.setattr(self_signed.rsa, "generate_private_key", lambda *_: key)

    async def _make(self, arguments, *_):
        cert_file, key_file, *names = arguments
        return self_signed.json.dumps(self_signed.write_pair(cert_file, key_file, names)).encode()

    async def __aenter__(self):
        await self.tls.prepare()
        self._task = asyncio.create_task(self.tls.follow())
        return self

    async def __aexit__(self, *_):
        self._task.cancel()


async def test_our_own_pair_is_made_anew_for_a_new_address_only(site, monkeypatch):
    async with Own(site, monkeypatch) as own:
        first = await own.tls.current()
        own.names.append("10.0.0.7")
        second = await own.tls.current()
        assert second is not first
        assert not own_pair.is_due((site.pki / "kubelet.crt").read_bytes(), ["10.0.0.7"])
        own.names.pop()
        assert await own.tls.current() is second
    foreign = Authority().issue("kubelet")
    assert not own_pair.is_due(foreign, ["10.0.0.7"])
    assert own_pair.is_due(self_signed.make_pair(["10.0.0.7"], datetime.now(UTC))[0], ["10.0.0.8"])


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.ETIMEDOUT])
async def test_a_pair_that_cannot_be_written_is_kept_in_memory_until_it_can(site, monkeypatch, code):
    def refuse(*_, **__):
        raise PathHung("pki") if code == errno.ETIMEDOUT else OSError(code, os.strerror(code))

    own = Own(site, monkeypatch)
    shutil.rmtree(site.pki)
    monkeypatch.setattr(tls, "RENEWAL_SECONDS", 0)
    with pytest.MonkeyPatch.context() as broken:
        broken.setattr(*((own.host, "offload_at") if code == errno.ETIMEDOUT else (os, "fsync")), refuse)
        async with own:
            assert await own.tls.current() is await own.tls.current()
            assert "in memory only" in str(*own.tls.problems())
            assert not list(site.pki.glob("*")) + list(site.pki.glob(".*"))
            broken.undo()
            await own.tls.current()
            assert (site.pki / "kubelet.crt").exists() and not own.tls.problems()
