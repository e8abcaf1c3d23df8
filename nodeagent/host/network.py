"""The Network seam: the calls that probes and hooks make to a pod. And the seam for staticPodURL."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

DOWNLOAD_SECONDS = 10


class HttpRequest(Struct, frozen=True):
    host: str
    port: int
    path: str = "/"  # as in the pod's spec
    tls: bool = False  # the certificate is not checked, as in the kubelet
    headers: tuple[tuple[str, str], ...] = ()
    hook: bool = False  # the kubelet has another client for hooks, with other headers and no HTTP/2


class HttpAnswer(Struct, frozen=True):
    status: int
    body: bytes = b""  # its first 10 KiB
    flaw: str = ""  # why that much of the body could not be read


class BadHost(OSError):
    """No URL can hold this host, so nothing was tried."""


class PlainAnswer(OSError):
    """The server met the TLS handshake with plain HTTP."""


class Network(Protocol):
    """A failure to get an answer is an OSError (TimeoutError included) whose text says what happened."""

    async def http_get(self, request: HttpRequest, timeout: float) -> HttpAnswer:
        """Follows redirects on the same host; one to another host is returned as the answer."""

    async def tcp_connect(self, host: str, port: int, timeout: float) -> None: ...

    async def grpc_health(self, host: str, port: int, service: str, timeout: float) -> str:
        """The serving status by name, such as SERVING."""


class Download(Protocol):
    async def __call__(self, url: str, headers: Sequence[tuple[str, str]], limit: int) -> bytes:
        """The body of an answer with status 200 and at most `limit` bytes, within DOWNLOAD_SECONDS.

        Anything else is an OSError, whose text quotes neither the URL nor a header.
        """


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
