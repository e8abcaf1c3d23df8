"""A failed try of a probe in the kubelet's words, which its Unhealthy event has to open with."""

import contextlib

from msgspec import json

from nodeagent.host.network import HttpRequest, PlainAnswer, authority
from nodeagent.host.urls import probe_url
from nodeagent.model.times import format_duration


def of_slow_command(command: list[str], seconds: int) -> str:
    quoted = json.encode(" ".join(command)).decode()
    return f"command timed out: {quoted} timed out after {_duration(seconds)}"


def of_http(request: HttpRequest, error: OSError) -> str:
    url = ""
    with contextlib.suppress(ValueError):
        url = str(probe_url(request.tls, request.host, request.port, request.path))
    if isinstance(error, TimeoutError):
        why = "context deadline exceeded (Client.Timeout exceeded while awaiting headers)"
    elif isinstance(error, PlainAnswer):
        why = "http: server gave HTTP response to HTTPS client"
    elif isinstance(error, ConnectionRefusedError):
        why = of_tcp(request.host, request.port, error)
    elif isinstance(error, ConnectionResetError):
        why = f"read tcp {authority(request.host, request.port)}: read: connection reset by peer"
    else:
        why = str(error)
    return f'Get "{url}": {why}'


def of_tcp(host: str, port: int, error: OSError) -> str:
    if isinstance(error, ConnectionRefusedError):
        return f"dial tcp {authority(host, port)}: connect: connection refused"
    if isinstance(error, TimeoutError):
        return f"dial tcp {authority(host, port)}: i/o timeout"
    return f"dial tcp {error}"


def of_grpc(host: str, port: int, seconds: int, error: OSError) -> str:
    if isinstance(error, ConnectionRefusedError):
        within = f'"{authority(host, port)}" within {_duration(seconds)}'
        return f"timeout: failed to connect service {within}: context deadline exceeded; connection refused"
    if isinstance(error, TimeoutError):
        return f"timeout: health rpc did not complete within {_duration(seconds)}"
    return f"error: health rpc probe failed: {error}"


def _duration(seconds: int) -> str:
    return format_duration(seconds * 10**9)
