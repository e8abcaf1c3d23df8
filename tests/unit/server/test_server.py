"""The listeners and TLS, on real loopback sockets."""

import asyncio
import logging
import shutil
import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest

from nodeagent.server.connections import Acceptor
from nodeagent.server.self_signed import make_pair
from nodeagent.server.socket_path import short_path
from nodeagent.testing import web
from tests.support.certificates import Authority

LOOPBACK = "127.0.0.1"


def tls12():
    context = web.unverified_tls()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


async def test_each_listener_applies_its_own_rules(site):
    async with site.server():
        ports = (None, site.port, site.read_only_port, site.healthz_port)
        assert [await site.status("/healthz", port) for port in ports] == [200, 200, 200, 200]
        assert [await site.status("/metrics", port) for port in ports] == [200, 200, 200, 404]
        assert [await site.status("/pods", port) for port in ports] == [200, 403, 403, 404]
    assert not site.socket.exists()


async def test_other_spellings_of_a_path_open_nothing(site):
    paths = ("/%70ods", "//pods", "/metrics/../pods", "/metrics/%2e%2e/pods", "/containerLogs/../metrics")
    async with site.server():
        for port in (site.port, site.read_only_port):
            assert 200 not in [await site.status(path, port) for path in paths]


async def test_only_certificates_of_the_client_ca_get_in(site):
    trusted = Authority()
    async with site.server(anonymous=False, client_ca_file=site.write("ca.pem", trusted.pem)):
        assert await site.status("/pods", site.port, trusted.client("admin", site.folder)) == 200
        assert await site.status("/healthz", site.port) == 401
        with pytest.raises((ssl.SSLError, ConnectionError)):
            await site.status("/pods", site.port, Authority("other").client("admin", site.folder))


async def test_a_self_signed_pair_is_made_once_and_verifies_under_the_nodes_name(site):
    shutil.rmtree(site.pki)
    async with site.server():
        trusting = ssl.create_default_context(cafile=site.pki / "kubelet.crt")
        trusting.verify_flags |= ssl.VERIFY_X509_STRICT
        assert await site.status("/healthz", site.port, trusting) == 200
    assert (site.pki / "kubelet.key").stat().st_mode & 0o777 == 0o600
    async with site.server():
        assert await site.status("/healthz", site.port, trusting) == 200


async def test_an_expired_pair_is_renewed_and_the_old_one_kept(site):
    chain, key = make_pair(["node-1"], datetime.now(UTC) - timedelta(days=400))
    site.write("pki/kubelet.crt", chain)
    site.write("pki/kubelet.key", key)
    async with site.server():
        trusting = ssl.create_default_context(cafile=site.pki / "kubelet.crt")
        assert await site.status("/healthz", site.port, trusting) == 200
    assert (site.pki / "kubelet.crt.old").read_bytes() == chain


async def test_the_minimum_tls_version_holds(site):
    async with site.server(tls_min_version="VersionTLS13"):
        assert (await site.handshake(web.unverified_tls()))[0] == "TLSv1.3"
        with pytest.raises((ssl.SSLError, ConnectionError)):
            await site.handshake(tls12())


async def test_the_cipher_suites_hold(site):
    async with site.server(tls_cipher_suites=("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",)):
        assert await site.handshake(tls12()) == ("TLSv1.2", "ECDHE-RSA-CHACHA20-POLY1305")


async def test_bad_tls_settings_are_refused_with_the_cause(site):
    authority = Authority()
    pair, other = site.write("pair", authority.issue("a")), site.write("other", authority.issue("b"))
    locked, junk = site.write("locked", authority.issue("c", b"secret")), site.write("junk", b"junk")
    cases = {
        "tlsCertFile: cannot be read: No such file": {"cert_file": f"{pair}.absent", "key_file": pair},
        "tlsPrivateKeyFile: is not set": {"cert_file": pair},
        "does not belong to the key": {"cert_file": pair, "key_file": other},
        "not a usable certificate and key": {"cert_file": junk, "key_file": pair},
        "unencrypted": {"cert_file": locked, "key_file": locked},
        "clientCAFile: holds no certificate": {"client_ca_file": junk},
        "unknown TLS version": {"tls_min_version": "1.2"},
        "unknown cipher suite": {"tls_cipher_suites": ("ALL",)},
        "cannot write a self-signed certificate: Not a directory": {"cert_dir": f"{junk}/pki"},
    }
    for cause, settings in cases.items():
        assert cause in await site.refusal(**settings)


async def test_every_port_in_use_is_named_and_nothing_stays_bound(site):
    with socket.create_server((LOOPBACK, site.port)), socket.create_server((LOOPBACK, site.healthz_port)):
        refusal = await site.refusal()
    assert f"port: port {site.port} is in use" in refusal
    assert f"healthzPort: port {site.healthz_port} is in use" in refusal
    async with site.server():
        assert await site.status("/healthz", site.read_only_port) == 200


async def test_a_disabled_server_needs_no_certificate(site):
    shutil.rmtree(site.pki)
    async with site.server(enabled=False):
        assert await site.status("/pods") == 200
        with pytest.raises(ConnectionRefusedError):
            await site.status("/healthz", site.port)
    assert not site.pki.exists()


async def test_the_socket_is_the_owners_alone_at_a_path_of_any_length(site):
    site.socket = site.folder / ("long" * 40) / "agent.sock"
    async with site.server():
        assert site.socket.stat().st_mode & 0o777 == 0o600
        assert await site.status("/pods") == 200


async def test_a_live_socket_is_not_stolen(site):
    async with site.server():
        assert "another agent" in await site.refusal(enabled=False, read_only_port=0, healthz_port=0)
        assert await site.status("/pods") == 200


async def test_a_stale_socket_is_replaced_but_a_file_is_not(site):
    site.socket.parent.mkdir()
    with socket.socket(socket.AF_UNIX) as dead, short_path(str(site.socket)) as address:
        dead.bind(address)
    async with site.server():
        assert await site.status("/pods") == 200
    site.socket.write_text("precious")
    assert "is not a socket" in await site.refusal()
    assert site.socket.read_text() == "precious"


async def test_a_client_that_does_not_speak_http_leaves_no_traceback(site, caplog):
    async with site.server():
        reader, writer = await asyncio.open_connection(LOOPBACK, site.read_only_port)
        writer.write(b"GET /healthz HTTP/1.1\r\nbad header\r\n\r\n")
        assert b" 400 " in await reader.readline()
        writer.close()
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


async def test_reviews_that_nobody_can_make_let_nobody_in(site):
    async with site.server(anonymous_chosen=True, token_review=True, access_review=True):
        assert await site.status("/metrics", site.port) == 500
        reader, writer = await site.open(site.port)
        writer.write(b"GET /metrics HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer any\r\n\r\n")
        assert b" 401 " in await reader.readline()
        assert await site.status("/metrics") == 200


async def test_anonymous_access_by_default_stays_narrow_whatever_the_cluster_allows(site):
    class Generous:
        async def authorize(self, caller, verb, subresource):
            return (caller.user, caller.groups) == ("system:anonymous", ("system:unauthenticated",))

    async with site.server(reviewer=Generous(), access_review=True):
        assert [await site.status(path, site.port) for path in ("/metrics", "/pods")] == [200, 403]


async def test_an_acceptor_that_dies_is_not_left_unseen(site, monkeypatch):
    def fault(*_):
        raise AttributeError("a fault of ours")

    monkeypatch.setattr(Acceptor, "_admit", fault)
    async with site.server() as server:
        await site.open(site.healthz_port)
        with pytest.raises(AttributeError, match="a fault of ours"):
            await asyncio.wait_for(server.supervise(), 30)
