"""A probe's path and a redirect's Location, read as Go reads a URL.

urlsplit drops blanks and a lone "?", urljoin drops empty segments, and yarl's join decodes the base's %2F.
"""

import errno
import ipaddress
import re
from urllib.parse import quote, unquote_to_bytes

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from nodeagent.host.network import BadHost, authority

_PARTS = re.compile(
    r"(?:(?P<scheme>[A-Za-z][-+.A-Za-z0-9]*):)?(?://(?(scheme)|(?!/))(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*))?"
    r"(?P<path>[^?#]*)(?P<query>\?[^#]*)?(?:#(?P<fragment>.*))?",
    re.DOTALL,
)
_NAME = r"(?:[-\w.~!$&'()*+,;=<>\"]|[^\x00-\x7f])*"
_HOST = re.compile(rf"(?:\[(?P<six>[^\]]*)\]|(?P<name>{_NAME}))(?::(?P<port>[0-9]*))?", re.ASCII)
_USER = re.compile(r"[-\w.:~!$&'()*+,;=%@]*", re.ASCII)
_ESCAPED_PATH = re.compile(r"[-\w.~/!$&'()*+,;=:@\[\]%]*", re.ASCII)
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Url(Struct, frozen=True):
    """In a relative one, what is left out is empty or None."""

    scheme: str = ""
    host: str | None = None
    authority: str = ""  # host and port as written
    port: int | None = None
    path: str = ""  # escaped
    query: str = ""  # with its "?". It is sent as written
    user: str | None = None  # "name:password", escaped

    @property
    def target(self) -> str:
        return (self.path or "/") + self.query

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}{self.query}"


def probe_url(tls: bool, host: str, port: int, path: str) -> Url:
    """Any scheme and host in `path` are dropped. What is no URL is all path, "?" and "#" included."""
    try:
        _host_and_port(authority(host, port))
    except ValueError:
        raise BadHost(errno.EINVAL, "that is neither a host name nor an IP address") from None
    try:
        url = parse_url(path)
    except ValueError:
        url = Url(path=_escape(_encoded(path)))
    if url.scheme and url.host is None and url.path[:1] not in ("", "/"):
        raise ValueError(f"the path {path!r} reads as a URL with the scheme {url.scheme}; start it with /")
    rooted = url.path if url.path[:1] in ("", "/") else f"/{url.path}"
    return Url("https" if tls else "http", host, authority(host, port), port, rooted, url.query, url.user)


def parse_url(text: str) -> Url:
    """Raises ValueError."""
    parts = _PARTS.fullmatch(text)
    assert parts
    scheme, user, host, path, query, fragment = parts.groups("")
    if _CONTROL.search(text.partition("#")[0]) or any(map(_BAD_ESCAPE.search, (user, path, fragment))):
        raise ValueError("it holds a control character or a stray %")
    if not _USER.fullmatch(user) or (not scheme and ":" in path.partition("/")[0]):
        raise ValueError("its scheme or user is not valid")
    if not _ESCAPED_PATH.fullmatch(path):
        path = _escape(unquote_to_bytes(_encoded(path)))
    name, port = _host_and_port(host) if host or parts["user"] is not None else (None, None)
    return Url(scheme.lower(), name, host, port, path, query, parts["user"])


def resolve(base: Url, reference: Url) -> Url:
    if reference.scheme or reference.host is not None:
        return replace(reference, scheme=reference.scheme or base.scheme, path=_without_dots(reference.path))
    if not reference.path:
        return replace(base, path=_without_dots(base.path), query=reference.query or base.query)
    folder = "" if reference.path.startswith("/") else f"{base.path.rpartition('/')[0]}/"
    return replace(base, path=_without_dots(folder + reference.path), query=reference.query)


def _host_and_port(text: str) -> tuple[str, int | None]:
    if not (parts := _HOST.fullmatch(text)):
        raise ValueError("its host or port is not valid")
    if parts["six"] is not None:
        ipaddress.IPv6Address(parts["six"])
    return parts["six"] or parts["name"], int(parts["port"]) if parts["port"] else None


def _without_dots(path: str) -> str:
    return URL().join(URL.build(path=path, encoded=True)).raw_path


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _escape(path: bytes) -> str:
    return quote(path, safe="/$&+,:;=@")
