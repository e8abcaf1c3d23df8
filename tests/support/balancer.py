"""A TCP load balancer on loopback whose backend can hang: connections stay open, and carry nothing."""

import asyncio
import contextlib


class Balancer:
    def __init__(self, backend_port):
        self._backend_port = backend_port
        self.connections = []  # the client's side of each, oldest first
        self._hung, self._writers = set(), []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.sleep(0)

    def hang(self, connections=None):
        """These, or all that are open. New ones work."""
        self._hung.update(self.connections if connections is None else connections)

    async def _serve(self, reader, writer):
        self.connections.append(writer)
        back_reader, back_writer = await asyncio.open_connection("127.0.0.1", self._backend_port)
        self._writers += [writer, back_writer]
        await asyncio.gather(self._copy(reader, back_writer, writer), self._copy(back_reader, writer, writer))

    async def _copy(self, source, target, connection):
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                if connection not in self._hung:
                    target.write(data)
        if connection not in self._hung:
            target.close()
