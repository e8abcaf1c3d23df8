"""Who may ask for what, on which listener. Finding out who is calling is the server's job."""

from http import HTTPStatus
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from nodeagent.config.settings import ServerSettings

Listener = Literal["socket", "tls", "read-only", "healthz"]

# Each entry covers a path and everything below it.
HEALTH = ("/healthz",)
MONITORING = (*HEALTH, "/metrics", "/stats")
PODS = ("/pods",)
CONFIGZ = ("/configz",)
DEBUGGING = ("/containerLogs", "/exec", "/attach", "/portForward", "/run", "/runningpods", "/logs", "/debug")
OWN_API = ("/nodeagent",)
OWNER_ONLY = ("/nodeagent/v1/gc", "/nodeagent/v1/pressure/overrides")


class Caller(Struct, frozen=True):
    """Someone who has proved who they are."""

    user: str


class Attempt(Struct, frozen=True):
    listener: Listener
    path: str
    caller: Caller | None = None
    upgrade: bool = False
    origin: str = ""
    host: str = ""


class Denial(Struct, frozen=True):
    status: HTTPStatus
    message: str


NOT_FOUND = Denial(HTTPStatus.NOT_FOUND, "404 page not found")
UNAUTHORIZED = Denial(HTTPStatus.UNAUTHORIZED, "Unauthorized")
DEBUGGING_OFF = Denial(HTTPStatus.METHOD_NOT_ALLOWED, "Debug endpoints are disabled.")
FOREIGN_ORIGIN = Denial(HTTPStatus.FORBIDDEN, "A page from another origin may not upgrade a connection.")
NOT_THE_OWNER = Denial(
    HTTPStatus.FORBIDDEN, "Only the agent's owner may do this. Use the nodeagent command on the node."
)
NOT_FOR_ANONYMOUS = Denial(
    HTTPStatus.FORBIDDEN,
    "Anonymous callers get only /healthz, /metrics and /stats. Use the nodeagent command on the node, "
    "or a client certificate signed by authentication.x509.clientCAFile. To let anyone in, "
    "set authentication.anonymous.enabled: true.",
)
PODS_NOT_PUBLISHED = Denial(
    HTTPStatus.FORBIDDEN,
    "Pod specs can hold secrets, so this port serves /pods only if a file or flag sets readOnlyPort. "
    "Use 'nodeagent pods' on the node, or a client certificate on the TLS port.",
)


def decide(attempt: Attempt, settings: ServerSettings) -> Denial | None:
    """None lets the request through."""
    if attempt.upgrade and attempt.origin and not _same_origin(attempt.origin, attempt.host):
        return FOREIGN_ORIGIN
    match attempt.listener:
        case "socket":
            return None
        case "healthz":
            return None if _within(attempt.path, HEALTH) else NOT_FOUND
        case "read-only":
            return _on_read_only_port(attempt.path, settings)
        case "tls":
            return _on_tls_port(attempt, settings)


def _on_read_only_port(path: str, settings: ServerSettings) -> Denial | None:
    if _within(path, MONITORING):
        return None
    if _within(path, PODS):
        return None if settings.read_only_port_chosen else PODS_NOT_PUBLISHED
    return DEBUGGING_OFF if _within(path, DEBUGGING) else NOT_FOUND


def _on_tls_port(attempt: Attempt, settings: ServerSettings) -> Denial | None:
    path = attempt.path
    if attempt.caller is None:
        if not settings.anonymous:
            return UNAUTHORIZED
        if not settings.anonymous_chosen and not _within(path, MONITORING):
            return NOT_FOR_ANONYMOUS
    if _within(path, OWNER_ONLY):
        return NOT_THE_OWNER
    if not settings.debugging_handlers:
        if _within(path, CONFIGZ):
            return NOT_FOUND
        if _within(path, DEBUGGING + OWN_API):
            return DEBUGGING_OFF
    return None


def _within(path: str, roots: tuple[str, ...]) -> bool:
    return any(path == root or path.startswith(f"{root}/") for root in roots)


def _same_origin(origin: str, host: str) -> bool:
    try:
        return bool(host) and urlsplit(origin).netloc.lower() == host.lower()
    except ValueError:
        return False
