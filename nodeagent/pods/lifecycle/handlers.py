"""The handlers of probes and lifecycle hooks: one try against a container."""

import asyncio
from collections.abc import Callable

from msgspec import Struct, structs

from nodeagent.cri.errors import RuntimeFailure, TimedOut
from nodeagent.cri.runtime import Runtime
from nodeagent.host.network import BadHost, HttpRequest, Network, PlainAnswer, authority
from nodeagent.journal import Journal
from nodeagent.model.pod import Container, Hook, HttpAction, Pod, Port, Probe
from nodeagent.pods.environment import expand_literals
from nodeagent.pods.lifecycle import probe_output
from nodeagent.pods.lifecycle.metrics import PodMetrics
from nodeagent.pods.lifecycle.state import Instance

OUTPUT_BYTES = 10 * 1024
SHIM_PATIENCE = 2  # seconds
HOOK_HTTP_TIMEOUT = 24 * 3600  # the kubelet sets none; a preStop hook is bounded by the grace period
BODY_TRIES = 3  # the kubelet's, for an answer whose body breaks off


class ProbeTarget(Struct, frozen=True):
    container: Container
    instance: Instance
    ip: str
    spare_ip: str = ""  # a probe tries this one if `ip` refuses the connection


class Outcome(Struct, frozen=True):
    failure: str = ""  # empty if it passed
    kubelet_output: str = ""  # where the kubelet would put it otherwise


class Unanswerable(Exception):
    """The action cannot even be tried, or has no clear result. That says nothing about the container."""

    def __init__(self, message: str, kubelet_opening: str = "") -> None:
        super().__init__(message)
        self.kubelet_output = f"{kubelet_opening}; {message}" if kubelet_opening else ""


class Handlers:
    """Each call may raise Unanswerable or RuntimeFailure."""

    def __init__(self, runtime: Runtime, network: Network, journal: Journal, metrics: PodMetrics) -> None:
        self._runtime = runtime
        self._network = network
        self._journal = journal
        self._metrics = metrics

    async def probe(self, probe: Probe, target: ProbeTarget, warn: Callable[[str], None]) -> Outcome:
        """`warn` hears of a pass that is doubtful."""
        timeout = probe.timeout_seconds
        if probe.exec:
            try:
                command = expand_literals(probe.exec.command, target.container)
            except ValueError as error:
                raise Unanswerable(str(error)) from error
            return await self._exec(command, target, timeout)
        try:
            if probe.http_get:
                return Outcome(await self._http_probe(_request(probe.http_get, target), timeout, warn))
            if probe.tcp_socket:
                port = _port(probe.tcp_socket.port, target)
                await self._network.tcp_connect(probe.tcp_socket.host or target.ip, port, timeout)
                return Outcome()
            if probe.grpc:
                state = await self._network.grpc_health(
                    target.ip, probe.grpc.port, probe.grpc.service, timeout
                )
                return Outcome("" if state == "SERVING" else f'service unhealthy (responded with "{state}")')
        except BadHost as error:
            raise Unanswerable(f"{error}; correct httpGet.host") from None
        except OSError as error:
            action = probe.http_get or probe.tcp_socket
            if isinstance(error, ConnectionRefusedError) and target.spare_ip and not (action and action.host):
                return await self.probe(
                    probe, ProbeTarget(target.container, target.instance, target.spare_ip), warn
                )
            return Outcome(
                str(error) or f"no answer within {timeout}s", _kubelet_output(probe, target, error)
            )
        raise Unanswerable("the probe has no handler that Kubernetes 1.34 knows")

    async def hook(self, pod: Pod, hook: Hook, target: ProbeTarget, seconds: float | None = None) -> str:
        """Why it failed, or "". A command or a sleep that outlasts `seconds` raises TimeoutError."""

        def fell_back(address: str) -> None:
            self._metrics.http_fallbacks.inc()
            message = (
                f"request to HTTPS lifecycle hook {address} got HTTP response, retry with HTTP succeeded"
            )
            remedy = f"Set scheme: HTTP in the hook of container {target.container.name}."
            self._journal.warning(pod.subject(), "LifecycleHTTPFallback", f"{message}. {remedy}")

        async with asyncio.timeout(seconds):
            if hook.exec:
                return (await self._exec(list(hook.exec.command), target, 0)).failure
            if hook.sleep:
                await asyncio.sleep(hook.sleep.seconds)
                return ""
        if hook.http_get:
            request = _request(hook.http_get, target, hook=True)
            try:
                await self._http_hook(request, fell_back, HOOK_HTTP_TIMEOUT if seconds is None else seconds)
            except OSError as error:
                return str(error) or "no answer"
            return ""
        return "invalid handler: only exec, httpGet and sleep hooks can be run"

    async def _http_probe(self, request: HttpRequest, timeout: int, warn: Callable[[str], None]) -> str:
        for _ in range(BODY_TRIES):
            if not (answer := await self._network.http_get(request, timeout)).flaw:
                break
        else:
            raise Unanswerable(f"the status is {answer.status}, but the body broke off: {answer.flaw}")
        if 300 <= answer.status < 400:
            warn(f"Probe terminated redirects, Response body: {answer.body.decode(errors='replace')}")
        return "" if 200 <= answer.status < 400 else f"HTTP probe failed with statuscode: {answer.status}"

    async def _http_hook(
        self, request: HttpRequest, fell_back: Callable[[str], object], seconds: float
    ) -> None:
        """As in the kubelet, any answer will do, whatever its status, and even if its body is late."""
        now = asyncio.get_running_loop().time
        deadline = now() + seconds
        try:
            await self._network.http_get(request, seconds)
        except PlainAnswer as refusal:
            kept = tuple(header for header in request.headers if header[0].lower() != "authorization")
            try:
                await self._network.http_get(
                    structs.replace(request, tls=False, headers=kept), max(0, deadline - now())
                )
            except OSError as error:
                raise OSError(f"{refusal}; and without TLS: {error}") from None
            fell_back(authority(request.host, request.port))

    async def _exec(self, command: list[str], target: ProbeTarget, timeout: int) -> Outcome:
        try:
            result = await self._runtime.exec(target.instance.id, command, timeout)
        except TimedOut:
            await self._require_shim(target)
            failure = f"command {command} timed out after {timeout}s"
            return Outcome(failure, probe_output.of_slow_command(command, timeout))
        if result.exit_code == 0:
            return Outcome()
        output = (result.stdout + result.stderr)[:OUTPUT_BYTES].decode(errors="replace")
        failure = f"command {command} exited with {result.exit_code}"
        return Outcome(f"{failure}: {output.strip()}" if output.strip() else failure, output)

    async def _require_shim(self, target: ProbeTarget) -> None:
        """An exec also times out when the runtime hangs. Stats take the same way, and need no process."""
        try:
            await self._runtime.container_usage(SHIM_PATIENCE, target.instance.sandbox_id)
        except TimedOut:
            raise Unanswerable("the runtime does not answer for this pod; is its shim stuck?") from None
        except RuntimeFailure:
            return  # an answer, too


def _kubelet_output(probe: Probe, target: ProbeTarget, error: OSError) -> str:
    if probe.http_get:
        return probe_output.of_http(_request(probe.http_get, target), error)
    if action := probe.tcp_socket:
        return probe_output.of_tcp(action.host or target.ip, _port(action.port, target), error)
    assert probe.grpc
    return probe_output.of_grpc(target.ip, probe.grpc.port, probe.timeout_seconds, error)


def _request(action: HttpAction, target: ProbeTarget, hook: bool = False) -> HttpRequest:
    headers = tuple((header.name, header.value) for header in action.http_headers)
    host, port = action.host or target.ip, _port(action.port, target)
    return HttpRequest(host, port, action.path, action.scheme == "HTTPS", headers, hook)


def _port(port: Port, target: ProbeTarget) -> int:
    if isinstance(port, int):
        if not 0 < port < 65536:
            raise Unanswerable(f"{port} is not a port; give one from 1 to 65535")
        return port
    for declared in target.container.ports:
        if declared.name == port:
            return declared.container_port
    raise Unanswerable(
        f"the container has no port named {port!r}; add it under ports, or give a number",
        f'strconv.Atoi: parsing "{port}": invalid syntax',
    )
