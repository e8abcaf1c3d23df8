"""`site`: a place and free loopback ports for a real Server."""

import asyncio
import shutil
import socket

import pytest
from aiohttp.web import Response, get

from nodeagent.config.settings import ServerSettings
from nodeagent.model.problem import Refusal
from nodeagent.server.self_signed import write_pair
from nodeagent.server.server import Server
from nodeagent.server.socket_path import short_path
from nodeagent.testing import web

LOOPBACK = "127.0.0.1"


async def _ok(_):
    return Response(text="ok")


@pytest.fixture(scope="module")
def ready_pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    write_pair(f"{folder}/kubelet.crt", f"{folder}/kubelet.key", ["localhost"])
    return folder


class Site:
    def __init__(self, folder):
        self.folder, self.pki, self.socket = folder, folder / "pki", folder / "run" / "agent.sock"
        self.writers = []
        # Bound but not listening: a server may take these ports, but the kernel gives them to nobody else.
        self.holders = [socket.socket() for _ in range(3)]
        for holder in self.holders:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind((LOOPBACK, 0))
        self.port, self.read_only_port, self.healthz_port = (each.getsockname()[1] for each in self.holders)

    def server(self, routes=(), reviewer=None, **changes):
        ports = {"port": self.port, "read_only_port": self.read_only_port, "healthz_port": self.healthz_port}
        values = {"address": LOOPBACK, "cert_dir": str(self.pki), "anonymous": True, **ports, **changes}
        routes = routes or [
            get(path, _ok) for path in ("/healthz", "/metrics", "/pods", "/containerLogs/{rest:.*}")
        ]
        return Server(ServerSettings(**values), str(self.socket), routes, ["node-1"], reviewer=reviewer)

    async def refusal(self, **changes):
        with pytest.raises(Refusal) as raised:
            async with self.server(**changes):
                pass
        assert all(problem.remedy for problem in raised.value.problems)
        return str(raised.value)

    async def status(self, path, port=None, tls=None):
        return await asyncio.to_thread(lambda: web.request(self.connect(port, tls), path).status)

    async def handshake(self, tls):
        def shake():
            with self.connect(self.port, tls) as connection:
                return connection.version(), connection.cipher()[0]

        return await asyncio.to_thread(shake)

    def connect(self, port, tls=None):
        if port is None:
            with short_path(str(self.socket)) as address:
                return web.unix_socket(address)
        connection = socket.create_connection((LOOPBACK, port), timeout=10)
        if port != self.port:
            return connection
        return (tls or web.unverified_tls()).wrap_socket(connection, server_hostname="node-1")

    async def open(self, port):
        """An asyncio reader and writer. No port means the socket."""
        if port is None:
            with short_path(str(self.socket)) as address:
                opened = await asyncio.open_unix_connection(address)
        else:
            tls = web.unverified_tls() if port == self.port else None
            opened = await asyncio.open_connection(LOOPBACK, port, ssl=tls)
        self.writers.append(opened[1])
        return opened

    def write(self, name, content):
        (self.folder / name).write_bytes(content)
        return str(self.folder / name)


@pytest.fixture
async def site(tmp_path, ready_pair):
    shutil.copytree(ready_pair, tmp_path / "pki")
    site = Site(tmp_path)
    yield site
    for writer in site.writers:
        writer.transport.abort()
    for holder in site.holders:
        holder.close()
    await asyncio.sleep(0)
