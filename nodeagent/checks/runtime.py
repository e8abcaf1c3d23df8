"""The checks on the container runtime."""

import asyncio
import os
from pathlib import Path

from nodeagent.cgroup_driver import driver_in_force
from nodeagent.checks import system
from nodeagent.checks.finding import CheckResult, ok
from nodeagent.config.settings import Settings
from nodeagent.cri.dialects import CONTAINERD, dialect_at
from nodeagent.cri.errors import RuntimeFailure, Unimplemented
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import RuntimeInfo, dialect_of
from nodeagent.model.problem import Problem

CONTAINERD_CONFIG = Path("/etc/containerd/config.toml")
PATIENCE = 10.0


async def runtime_findings(settings: Settings, runtime: RuntimeReader) -> list[CheckResult]:
    if settings.mode == "simulate":
        return []
    try:
        async with asyncio.timeout(PATIENCE):
            info = await runtime.info()
            found = [_readiness(info)]
            if settings.mode == "act":
                found += [_network(info), _driver(settings, info), await _sandbox_image(runtime, info)]
    except (RuntimeFailure, TimeoutError) as error:
        return [
            CheckResult("runtime", "warning", _silence(settings.runtime_endpoint, error), stops_pods=True)
        ]
    return found


def _silence(endpoint: str, error: Exception) -> Problem:
    socket = endpoint.removeprefix("unix://")
    dialect = dialect_at(endpoint)
    if dialect is CONTAINERD and (disabled := _cri_disabled()):
        return disabled
    if isinstance(error, Unimplemented):
        return Problem("the runtime answers, but does not offer CRI v1", dialect.cri_remedy, endpoint)
    if socket.startswith("/") and not os.access(socket, os.W_OK):
        try:
            os.stat(socket)
        except (FileNotFoundError, NotADirectoryError):
            how = f" (systemctl start {dialect.unit})" if dialect.unit else ""
            remedy = f"Start {dialect.title}{how}, or correct containerRuntimeEndpoint."
            return Problem("no such socket", remedy, endpoint)
        except OSError:
            pass
        return Problem("this user may not open the socket", "Use sudo.", endpoint)
    cause = str(error) or f"no answer within {PATIENCE:g} s"
    remedy = f"See 'systemctl status {dialect.unit}'." if dialect.unit else "See its log."
    return Problem(f"the runtime does not answer ({cause})", remedy, endpoint)


def _cri_disabled() -> Problem | None:
    """Docker's containerd.io package ships it so."""
    import tomllib

    try:
        text = CONTAINERD_CONFIG.read_text()
        disabled = tomllib.loads(text).get("disabled_plugins")
    except (OSError, ValueError):
        return None
    names = disabled if isinstance(disabled, list) else []
    for name in map(str, names):
        if "cri" in name.split("."):
            lines = enumerate(text.split("\n"), 1)
            line = next((n for n, words in lines if words.lstrip().startswith("disabled_plugins")), 0)
            remedy = f'Remove "{name}" from that list, then restart containerd.'
            return Problem("CRI is disabled", remedy, str(CONTAINERD_CONFIG), line, "disabled_plugins")
    return None


def _readiness(info: RuntimeInfo) -> CheckResult:
    if info.ready:
        return ok("runtime", f"{info.name} {info.version}")
    problem = Problem(f"{info.name} answers, but says it is not ready", "See its log.")
    return CheckResult("runtime", "warning", problem, stops_pods=True)


def _network(info: RuntimeInfo) -> CheckResult:
    if info.network_ready:
        return ok("network", "the runtime has a CNI config")
    message = f"the runtime has no usable CNI config, so only hostNetwork pods run ({info.network_message})"
    remedy = "Install the CNI plugins and put a .conflist file in /etc/cni/net.d; docs/service.md has one. "
    remedy += dialect_of(info).cni_remedy
    return CheckResult("network", "warning", Problem(message, remedy), stops_pods=True)


def _driver(settings: Settings, info: RuntimeInfo) -> CheckResult:
    ours = settings.cgroups.driver
    driver = driver_in_force(settings.cgroups, info)
    if driver == "systemd" and not system.has_systemd():
        remedy = f"{dialect_of(info).cgroupfs_remedy}, and cgroupDriver: cgroupfs here."
        problem = Problem("the systemd driver is chosen, but systemd is not running", remedy)
        return CheckResult("cgroupDriver", "warning", problem, stops_pods=True)
    if driver != ours:
        message = f"is {ours}, but {info.name} uses {driver}; going by the runtime"
        problem = Problem(message, f"Set cgroupDriver: {driver}.", field="cgroupDriver")
        return CheckResult("cgroupDriver", "warning", problem)
    return ok("cgroupDriver", driver if info.cgroup_driver else f"{driver}; the runtime does not say its own")


async def _sandbox_image(runtime: RuntimeReader, info: RuntimeInfo) -> CheckResult:
    if name := info.sandbox_image:
        if await runtime.image(name):
            return ok("sandboxImage", f"{name} is here")
        message = f"the sandbox image {name} is not on this node"
    elif any(image.pinned for image in await runtime.images()):  # containerd 2 pins it, but does not name it
        return ok("sandboxImage", "the runtime has a pinned image")
    else:
        message = "no image is pinned, so the sandbox image is probably not on this node"
    remedy = f"The first pod pulls it. {dialect_of(info).import_remedy}".rstrip()
    return CheckResult("sandboxImage", "warning", Problem(message, remedy))
