"""A gRPC server on a Unix socket."""

import asyncio
import posixpath
from collections.abc import Callable
from typing import Any, NoReturn

import grpc

from nodeagent.cri.connection import target
from nodeagent.host.seam import Files, Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject

SOCKET_NAME = "kubelet.sock"
RETRY_SECONDS = 30

Context = grpc.aio.ServicerContext[Any, Any]


async def serve(
    folder: str, add_service: Callable[[grpc.aio.Server], None], host: Host, journal: Journal
) -> NoReturn:
    """Each socket has a server of its own: who may read pod-resources must not be able to register."""
    path = posixpath.join(folder, SOCKET_NAME)
    while True:
        server = grpc.aio.server()
        try:
            await host.offload(_clear, host.files, folder)
            add_service(server)
            server.add_insecure_port(target(path))
            await server.start()
            await asyncio.Event().wait()
        except (OSError, RuntimeError) as error:
            cause = (
                error.strerror
                if isinstance(error, OSError)
                else "a file is in the way, or the path is too long"
            )
            message = f"Cannot listen there: {cause}. Clear the path, or choose another --root-dir."
            journal.warning(Subject("File", path), "FailedListen", message)
        finally:
            await server.stop(None)
        await asyncio.sleep(RETRY_SECONDS)


def _clear(files: Files, folder: str) -> None:
    """Plugins take the loss of their socket, or a new kubelet.sock, as the sign to register again."""
    files.make_directory(folder, 0o750)
    for path in (posixpath.join(folder, name) for name in files.names(folder)):
        if (info := files.info(path, follow=False)) and info.kind == "socket":
            files.remove(path)
