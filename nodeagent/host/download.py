"""The real `Download`, through the proxy that the environment names."""

import asyncio
import base64
import os
import ssl
from collections.abc import Sequence

import aiohttp
from yarl import URL

from nodeagent import __version__
from nodeagent.host.network import DOWNLOAD_SECONDS
from nodeagent.host.proxy import proxy_from_environment
from nodeagent.host.seam import Host

_MAX_REQUESTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_SENSITIVE = ("authorization", "www-authenticate", "cookie", "cookie2")

Headers = Sequence[tuple[str, str]]


class HttpDownload:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._tls: ssl.SSLContext | None = None  # the machine's authorities are large, and http needs none

    async def __call__(self, url: str, headers: Headers, limit: int) -> bytes:
        try:
            async with asyncio.timeout(DOWNLOAD_SECONDS), _session() as session:
                return await self._follow(session, URL(url), headers, limit)
        except TimeoutError:
            raise OSError(f"no complete answer within {DOWNLOAD_SECONDS} s") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise OSError(_cause(error)) from None

    async def _follow(self, session: aiohttp.ClientSession, url: URL, headers: Headers, limit: int) -> bytes:
        """Not aiohttp's redirects: each step has its own proxy, or none."""
        first = url
        for _ in range(_MAX_REQUESTS):
            if url.scheme not in ("http", "https") or not url.host:
                raise OSError("it is not, or does not lead to, an http or https address")
            if not f".{url.host}".endswith(f".{first.host}"):
                headers = [(name, value) for name, value in headers if name.lower() not in _SENSITIVE]
            proxy = _proxy_for(url)
            if not self._tls and "https" in (url.scheme, proxy and proxy.scheme):
                self._tls = await self._host.offload(ssl.create_default_context)
            async with session.get(
                url.with_user(None),
                headers=_with_login(headers, url),
                proxy=proxy,
                ssl=self._tls or True,
                allow_redirects=False,
            ) as response:
                if response.status == 200:
                    return await _body(response, limit)
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    raise OSError(f"the answer has status {response.status}")
                url = url.join(URL(response.headers["Location"]))
        raise OSError(f"it still redirects after {_MAX_REQUESTS} requests")


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"User-Agent": f"nodeagent/{__version__}"}, cookie_jar=aiohttp.DummyCookieJar()
    )


def _proxy_for(url: URL) -> URL | None:
    variable, proxy = proxy_from_environment(str(url), os.environ)
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise OSError(f"{variable} is not an http or https address")
    return URL(proxy) if proxy else None


def _with_login(headers: Headers, url: URL) -> Headers:
    if not (url.user or url.password) or any(name.lower() == "authorization" for name, _ in headers):
        return headers
    login = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
    return [*headers, ("Authorization", f"Basic {login}")]


async def _body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > limit:
            raise OSError(f"the answer is larger than {limit >> 20} MiB")
    return bytes(body)


def _cause(error: Exception) -> str:
    """In our own words, since aiohttp's quote URLs and headers."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({getattr(error.certificate_error, 'verify_message', '')})"
    if isinstance(error, aiohttp.ClientConnectorError):
        whom = "the proxy " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        return f"cannot connect to {whom}{error.host}:{error.port} ({error.strerror or 'it hung up'})"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered with status {error.status}"
    if isinstance(error, ValueError):
        return "the address, a header, a redirect or the proxy's address is malformed"
    return "the answer broke off, or is not HTTP"
