"""Can the agent have its ports?"""

import contextlib
import errno
import socket

import psutil

from nodeagent.checks.finding import CheckResult, ok
from nodeagent.config.settings import ServerSettings
from nodeagent.model.problem import Problem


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
            holder = _holder(port) if error.errno == errno.EADDRINUSE else None
            if holder == agent_pid:
                states.append(f"{port} is the running agent's")
            else:
                problems.append(_problem(field, address, port, error, holder))
    if problems:
        return [CheckResult("ports", "error", problem) for problem in problems]
    return [ok("ports", ", ".join(states) or "none are wanted")]


def _try_binding(address: str, port: int) -> None:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial.bind((address, port))


def _holder(port: int) -> int | None:
    with contextlib.suppress(OSError, psutil.Error):
        for found in psutil.net_connections("tcp"):
            if found.status == psutil.CONN_LISTEN and found.laddr and found.laddr.port == port:
                return found.pid
    return None


def _problem(field: str, address: str, port: int, error: OSError, holder: int | None) -> Problem:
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
