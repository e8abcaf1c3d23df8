"""One try of a probe or a hook against a container."""

import asyncio

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure, TimedOut
from nodeagent.cri.runtime import Runtime
from nodeagent.host.network import HttpRequest, Network
from nodeagent.model.pod import Container, Hook, HttpAction, Port, Probe
from nodeagent.pods.lifecycle.situation import Instance
from nodeagent.pods.setup.environment import expand_literals

OUTPUT_BYTES = 10 * 1024
SHIM_PATIENCE = 2  # seconds
HOOK_HTTP_TIMEOUT = 24 * 3600  # the kubelet sets none; a preStop hook is bounded by the grace period
LIFECYCLE_AGENT = ("User-Agent", "kube-lifecycle/1.34")


class Target(Struct, frozen=True):
    container: Container
    instance: Instance
    ip: str


class Unanswerable(Exception):
    """The action cannot even be tried, which says nothing about the container."""


class Actions:
    """Each call returns why it failed, or "" if it passed, and may raise Unanswerable or RuntimeFailure."""

    def __init__(self, runtime: Runtime, network: Network) -> None:
        self._runtime = runtime
        self._network = network

    async def probe(self, probe: Probe, target: Target) -> str:
        timeout = probe.timeout_seconds
        if probe.exec:
            try:
                command = expand_literals(probe.exec.command, target.container)
            except ValueError as error:
                raise Unanswerable(str(error)) from error
            return await self._exec(command, target, timeout)
        try:
            if probe.http_get:
                answer = await self._network.http_get(_request(probe.http_get, target), timeout)
                return (
                    ""
                    if 200 <= answer.status < 400
                    else f"HTTP probe failed with statuscode: {answer.status}"
                )
            if probe.tcp_socket:
                port = _port(probe.tcp_socket.port, target)
                await self._network.tcp_connect(probe.tcp_socket.host or target.ip, port, timeout)
            elif probe.grpc:
                state = await self._network.grpc_health(
                    target.ip, probe.grpc.port, probe.grpc.service, timeout
                )
                return "" if state == "SERVING" else f'service unhealthy (responded with "{state}")'
        except OSError as error:
            return str(error) or f"no answer within {timeout}s"
        return ""

    async def hook(self, hook: Hook, target: Target) -> str:
        if hook.exec:
            return await self._exec(list(hook.exec.command), target, 0)
        if hook.sleep:
            await asyncio.sleep(hook.sleep.seconds)
        elif hook.http_get:
            try:
                # As in the kubelet, any answer will do, whatever its status.
                await self._network.http_get(
                    _request(hook.http_get, target, LIFECYCLE_AGENT), HOOK_HTTP_TIMEOUT
                )
            except OSError as error:
                return str(error) or "no answer"
        return ""

    async def _exec(self, command: list[str], target: Target, timeout: int) -> str:
        try:
            result = await self._runtime.exec(target.instance.id, command, timeout)
        except TimedOut:
            await self._require_shim(target)
            return f"command {command} timed out after {timeout}s"
        if result.exit_code == 0:
            return ""
        output = (result.stdout + result.stderr)[:OUTPUT_BYTES].decode(errors="replace").strip()
        return f"command {command} exited with {result.exit_code}" + (f": {output}" if output else "")

    async def _require_shim(self, target: Target) -> None:
        """An exec also times out when the runtime hangs. Stats take the same way, and need no process."""
        try:
            await self._runtime.container_usage(SHIM_PATIENCE, target.instance.sandbox_id)
        except TimedOut:
            raise Unanswerable("the runtime does not answer for this pod; is its shim stuck?") from None
        except RuntimeFailure:
            return  # an answer, too


def _request(action: HttpAction, target: Target, *defaults: tuple[str, str]) -> HttpRequest:
    headers = [(header.name, header.value) for header in action.http_headers]
    given = {name.lower() for name, _ in headers}
    headers += [header for header in defaults if header[0].lower() not in given]
    host = action.host or target.ip
    return HttpRequest(
        host, _port(action.port, target), action.path, action.scheme == "HTTPS", tuple(headers)
    )


def _port(port: Port, target: Target) -> int:
    if isinstance(port, int):
        return port
    for declared in target.container.ports:
        if declared.name == port:
            return declared.container_port
    raise Unanswerable(f"the container has no port named {port!r}; add it under ports, or give a number")
