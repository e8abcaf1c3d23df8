"""The checks that need no container runtime."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import psutil

from nodeagent.checks import system
from nodeagent.checks.finding import CheckResult, ok
from nodeagent.checks.reservations import reservation_findings
from nodeagent.config.rules.tolerated import KUBELET_WOULD_REFUSE
from nodeagent.config.settings import PodSettings, ServerSettings, Settings
from nodeagent.host.linux import LinuxHost
from nodeagent.host.seam import Files, Host, MachineFacts, PathHung
from nodeagent.model.problem import Problem

CHANGEABLE = ("disk", "manifests", "resolver", "sysctls")
SYSCTLS = Path("/proc/sys")
_KEYS_PER_POD = 4  # runc makes a session keyring for each container


async def machine_findings(settings: Settings, agent_pid: int = 0) -> list[CheckResult]:
    """`agent_pid` is the agent that may hold the ports already; by default, this process."""
    ports = port_findings(settings.server, agent_pid or os.getpid())
    if settings.mode == "simulate":
        return ports
    host = LinuxHost()
    shared = [_root(settings), *ports, *await _tls_files(settings.server, host)]
    if settings.mode == "observe":
        return shared
    lasting = kubelet_finding(), _swap(settings), _cgroups(settings, host.machine.facts)
    return [*shared, *lasting, *await changeable_findings(settings, host)]


async def changeable_findings(settings: Settings, host: Host) -> list[CheckResult]:
    """Of the checks in CHANGEABLE, which can be put right while the agent runs; and of reservations."""
    pods = settings.pods
    on_paths = await asyncio.gather(
        _reservations(settings, host),
        _at(host, pods.static_path, "manifests", lambda: [_static_pods(pods.static_path)]),
        _at(host, pods.resolv_conf, "resolver", lambda: [_resolver(pods)]),
    )
    return [
        *(finding for findings in on_paths for finding in findings),
        *(list(_sysctls(pods)) or [ok("sysctls", "none stands in the way")]),
    ]


def _root(settings: Settings) -> CheckResult:
    if os.geteuid() == 0:
        return ok("root", "running as root")
    if settings.mode == "observe":
        remedy = "Use sudo if the runtime's socket is closed to this user."
        return CheckResult(
            "root", "warning", Problem("not running as root, so some stats may be missing", remedy)
        )
    remedy = "Use sudo, or try it without root: nodeagent --simulated."
    return CheckResult("root", "error", Problem("running pods needs root", remedy))


def kubelet_finding() -> CheckResult:
    if pid := system.running_kubelet():
        message = f"a kubelet is running (PID {pid}), and would kill our pods"
        remedy = (
            "Stop it (systemctl disable --now kubelet) and adopt its pods with --take-over, "
            "or run beside it with --observe-only."
        )
        return CheckResult("kubelet", "error", Problem(message, remedy))
    return ok("kubelet", "none is running")


def _swap(settings: Settings) -> CheckResult:
    devices = ", ".join(system.swap_devices())
    if devices and settings.fail_swap_on:
        remedy = "Set failSwapOn: false in a drop-in, or turn swap off (swapoff -a)."
        return CheckResult("swap", "error", Problem(f"swap is on ({devices})", remedy, field="failSwapOn"))
    return ok("swap", f"on ({devices}), which failSwapOn allows" if devices else "off")


def _cgroups(settings: Settings, facts: MachineFacts) -> CheckResult:
    if facts.cgroup_version == 1 and settings.fail_cgroup_v1:
        remedy = "Set failCgroupV1: false, or boot with systemd.unified_cgroup_hierarchy=1."
        problem = Problem("this machine uses cgroup v1", remedy, field="failCgroupV1")
        return CheckResult("cgroups", "error", problem)
    if facts.cgroup_version == 1 and settings.cgroups.limited_swap:
        remedy = "Remove it, or boot with systemd.unified_cgroup_hierarchy=1."
        problem = Problem("LimitedSwap needs cgroup v2", remedy, field="memorySwap.swapBehavior")
        return CheckResult("cgroups", "error", problem)
    if settings.cgroups.driver == "systemd" and not system.has_systemd():
        # Only a warning so far: the runtime's driver wins, and may be cgroupfs.
        message = "is systemd, but systemd is not running"
        problem = Problem(message, "Set cgroupDriver: cgroupfs.", field="cgroupDriver")
        return CheckResult("cgroups", "warning", problem)
    if facts.cgroup_version == 1 and settings.cgroups.single_process_oom_kill is False:
        remedy = "Remove it, or boot with systemd.unified_cgroup_hierarchy=1."
        problem = Problem(
            f"false needs cgroup v2; {KUBELET_WOULD_REFUSE}", remedy, field="singleProcessOOMKill"
        )
        return CheckResult("cgroups", "warning", problem)
    return ok("cgroups", f"v{facts.cgroup_version}")


async def _reservations(settings: Settings, host: Host) -> list[CheckResult]:
    findings, disk = [], None
    try:
        disk = await host.offload_at(settings.root_dir, _disk_capacity, host.files, settings.root_dir)
    except OSError as error:
        problem = Problem(f"its disk cannot be measured ({error.strerror})", "Check it.", settings.root_dir)
        findings.append(CheckResult("disk", "warning", problem))
    return [*findings, *reservation_findings(settings, host.machine.facts, disk)]


def _disk_capacity(files: Files, path: str) -> int:
    """Of the disk that holds `path`, or will once it is made."""
    folders = (str(folder) for folder in (Path(path), *Path(path).parents))
    return files.disk(next(filter(files.info, folders))).capacity


async def _at(
    host: Host, path: str, name: str, check: Callable[[], Iterable[CheckResult]]
) -> list[CheckResult]:
    """For a check that touches a path from the settings."""
    try:
        return await host.offload_at(path, lambda: list(check())) if path else list(check())
    except PathHung:
        return [
            CheckResult(
                name, "warning", Problem("does not answer", "Repair the hung mount on the way to it.", path)
            )
        ]


async def _tls_files(server: ServerSettings, host: Host) -> list[CheckResult]:
    findings = []
    for field, path in (
        ("tlsCertFile", server.cert_file),
        ("tlsPrivateKeyFile", server.key_file),
        ("authentication.x509.clientCAFile", server.client_ca_file),
    ):
        if server.enabled and path:
            findings += await _at(host, path, "tls", partial(_tls_file, field, path))
    return findings


def _tls_file(field: str, path: str) -> Iterator[CheckResult]:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        message = "cannot be read as a file" if os.path.exists(path) else "no such file"
        remedy = "Give the path of a readable PEM file, or remove the setting."
        yield CheckResult("tls", "error", Problem(message, remedy, path, field=field))


def _static_pods(path: str) -> CheckResult:
    if not path:
        remedy = "Set staticPodPath: /etc/kubernetes/manifests in a drop-in."
        problem = Problem("is not set, so no manifests are read", remedy, field="staticPodPath")
    elif not os.path.exists(path):
        remedy = "Create the directory; the agent notices when it appears."
        problem = Problem("does not exist", remedy, path, field="staticPodPath")
    else:
        return ok("manifests", f"read from {path}")
    return CheckResult("manifests", "warning", problem)


def _resolver(pods: PodSettings) -> CheckResult:
    path = pods.resolv_conf
    try:
        servers = system.loopback_resolvers(path) if path else []
    except OSError as error:
        cause = error.strerror or "it is not a file"
        message = f"cannot be read ({cause}), so pods that need it cannot start"
    else:
        if not servers:
            return ok("resolver", f"pods use {path}" if path else "pods get no name servers from the node")
        message = f"names only {', '.join(servers)}, which a pod with its own network cannot reach"
    if system.UPSTREAM_RESOLVERS.exists() and path != str(system.UPSTREAM_RESOLVERS):
        remedy = f"Set resolvConf: {system.UPSTREAM_RESOLVERS}."
    else:
        remedy = "Point resolvConf at a file that names a server on the network."
    return CheckResult("resolver", "warning", Problem(message, remedy, path, field="resolvConf"))


def _sysctls(pods: PodSettings) -> Iterator[CheckResult]:
    """The kubelet rewrites these. We only say when a value does harm."""
    too_few_keys = range(pods.max_pods * _KEYS_PER_POD)
    for name, harmful, wanted, harm in (
        ("vm.panic_on_oom", (1, 2), 0, "running out of memory can halt the machine"),
        ("vm.overcommit_memory", (2,), 1, "programs can be refused memory well within their limits"),
        ("kernel.keys.root_maxkeys", too_few_keys, 1_000_000, "containers can fail to start"),
    ):
        with contextlib.suppress(OSError, ValueError):
            if (value := int((SYSCTLS / name.replace(".", "/")).read_text())) in harmful:
                remedy = f"Run 'sysctl -w {name}={wanted}', and keep it in /etc/sysctl.d."
                yield CheckResult("sysctls", "warning", Problem(f"{name} is {value}, so {harm}", remedy))


def port_findings(server: ServerSettings, agent_pid: int) -> list[CheckResult]:
    wanted = (
        ("port", server.address, server.port if server.enabled else 0),
        ("readOnlyPort", server.address, server.read_only_port),
        ("healthzPort", server.healthz_address, server.healthz_port),
    )
    ports = [(field, address, port) for field, address, port in wanted if port]
    problems, states = [], []
    for field, address, port in ports:
        try:
            _try_binding(address, port)
            states.append(f"{port} is free")
        except OSError as error:
            holder = _port_holder(port) if error.errno == errno.EADDRINUSE else None
            if holder == agent_pid:
                states.append(f"{port} is the running agent's")
            else:
                problems.append(_port_problem(field, address, port, error, holder))
    if problems:
        return [CheckResult("ports", "error", problem) for problem in problems]
    return [ok("ports", ", ".join(states) or "none are wanted")]


def _try_binding(address: str, port: int) -> None:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial.bind((address, port))


def _port_holder(port: int) -> int | None:
    with contextlib.suppress(OSError, psutil.Error):
        for found in psutil.net_connections("tcp"):
            if found.status == psutil.CONN_LISTEN and found.laddr and found.laddr.port == port:
                return found.pid
    return None


def _port_problem(field: str, address: str, port: int, error: OSError, holder: int | None) -> Problem:
    if error.errno == errno.EACCES:
        remedy = "Run as root, or choose a port above 1023."
    elif error.errno != errno.EADDRINUSE:
        remedy = "Give an IP address of this machine."
    else:
        who = "another program ('ss -ltnp' names it)"
        with contextlib.suppress(psutil.Error):
            who = f"{psutil.Process(holder).name()} (PID {holder})" if holder else who
        return Problem(f"port {port} is in use by {who}", f"Stop it, or change {field}.", field=field)
    return Problem(f"cannot listen on {address} port {port}: {error.strerror}", remedy, field=field)
