"""Who may ask for what, on which listener. Finding out who is calling is the auth filter's job."""

from http import HTTPStatus
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from nodeagent.config.settings import ServerSettings
from nodeagent.model.caller import Caller

Listener = Literal["socket", "tls", "read-only", "healthz"]

# Each entry covers a path and everything below it.
HEALTH = ("/healthz",)
MONITORING = (*HEALTH, "/metrics", "/stats")
PODS = ("/pods",)
CONFIGZ = ("/configz",)
SHELL = ("/exec", "/attach", "/portForward", "/run")
CHECKPOINT = ("/checkpoint",)
LASTING = (*SHELL, "/containerLogs")
DEBUGGING = (*LASTING, "/runningpods", "/logs", "/debug")
OWN_API = ("/nodeagent",)
OWNER_ONLY = ("/nodeagent/v1/gc", "/nodeagent/v1/retry", "/nodeagent/v1/pressure/overrides", "/ui")

# The right to any one of these subresources of the node will do. Every other path needs "proxy".
SUBRESOURCES = {
    "/metrics": ("metrics",),
    "/stats": ("stats",),
    "/logs": ("log",),
    "/checkpoint": ("checkpoint",),
    "/pods": ("pods", "proxy"),
    "/runningpods": ("pods", "proxy"),
    "/healthz": ("healthz", "proxy"),
    "/configz": ("configz", "proxy"),
}
VERBS = {"GET": "get", "HEAD": "get", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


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
FOREIGN_ORIGIN = Denial(
    HTTPStatus.FORBIDDEN, "A page from another origin may not open a stream or run a command."
)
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
    powerful = attempt.upgrade or within(attempt.path, SHELL + CHECKPOINT)
    # The API server passes on the Origin of its own client, so it says nothing about a caller with a name.
    if powerful and not attempt.caller and attempt.origin and not _same_origin(attempt.origin, attempt.host):
        return FOREIGN_ORIGIN
    match attempt.listener:
        case "socket":
            return None
        case "healthz":
            return None if within(attempt.path, HEALTH) else NOT_FOUND
        case "read-only":
            return _on_read_only_port(attempt.path, settings)
        case "tls":
            return _on_tls_port(attempt, settings)


def subresources(path: str, settings: ServerSettings) -> tuple[str, ...]:
    names = next((names for root, names in SUBRESOURCES.items() if within(path, (root,))), ("proxy",))
    return names if settings.fine_grained_rights else names[-1:]


def verb(method: str, path: str) -> str:
    """A WebSocket starts with GET, and the right to read must not give a shell."""
    return "create" if within(path, SHELL) else VERBS.get(method, "create")


def _on_read_only_port(path: str, settings: ServerSettings) -> Denial | None:
    if within(path, MONITORING):
        return None
    if within(path, PODS):
        return None if settings.read_only_port_chosen else PODS_NOT_PUBLISHED
    return DEBUGGING_OFF if within(path, DEBUGGING) else NOT_FOUND


def _on_tls_port(attempt: Attempt, settings: ServerSettings) -> Denial | None:
    path = attempt.path
    if attempt.caller is None:
        if not settings.anonymous:
            return UNAUTHORIZED
        if not settings.anonymous_chosen and not within(path, MONITORING):
            return NOT_FOR_ANONYMOUS
    if within(path, OWNER_ONLY):
        return NOT_THE_OWNER
    if not settings.debugging_handlers:
        if within(path, CONFIGZ + CHECKPOINT):
            return NOT_FOUND
        if within(path, DEBUGGING + OWN_API):
            return DEBUGGING_OFF
    return None


def within(path: str, roots: tuple[str, ...]) -> bool:
    return any(path == root or path.startswith(f"{root}/") for root in roots)


def _same_origin(origin: str, host: str) -> bool:
    try:
        return bool(host) and urlsplit(origin).netloc.lower() == host.lower()
    except ValueError:
        return False
