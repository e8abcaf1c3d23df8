"""Loads the image on stdin into a lab's CRI-O: `python -m nodeagent.lab.crio_import`, inside the lab.

CRI has no import, so the image is served as "localhost" for the length of one pull.
"""

import asyncio
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.lab import crio, images, ports


def _registry(image: images.OciImage) -> ThreadingHTTPServer:
    blobs = {images.digest(blob): blob for blob in (image.config, *image.layers)}

    class ImageHandler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            is_manifest = "/manifests/" in self.path
            body = image.manifest if is_manifest else blobs.get(self.path.rpartition("/")[2], b"")
            self.send_response_only(HTTPStatus.OK if body or self.path == "/v2/" else HTTPStatus.NOT_FOUND)
            self.send_header(
                "Content-Type", images.MANIFEST_TYPE if is_manifest else "application/octet-stream"
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return ThreadingHTTPServer((ports.LOOPBACK, 80), ImageHandler)


async def _load(image: images.OciImage) -> None:
    with _registry(image) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        async with CriRuntime(f"unix://{crio.SOCKET}", "", 60, False, CollectorRegistry()) as runtime:
            await runtime.pull_image(image.name, None, None)


if __name__ == "__main__":
    try:
        asyncio.run(_load(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=images.OciImage)))
    except (OSError, RuntimeFailure) as error:
        sys.exit(str(error))
