"""nodeagent doctor: say whether this machine is ready, and what to do if not."""

import argparse
import asyncio
import contextlib
import os
import socket
import struct
from collections.abc import Sequence
from itertools import dropwhile

import msgspec
import psutil
from prometheus_client import CollectorRegistry

from nodeagent.checks import CheckResult, machine_findings, runtime_findings
from nodeagent.checks.finding import ok
from nodeagent.checks.take_over import take_over_findings
from nodeagent.cli import ask, printing
from nodeagent.config import places
from nodeagent.config.load import load
from nodeagent.config.places import CONFIG_DIR
from nodeagent.config.settings import Settings
from nodeagent.cri.client import CriRuntime
from nodeagent.host.linux import LinuxHost
from nodeagent.images.provider_config import load_providers
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.server.socket_path import short_path, spare_socket_path


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nodeagent doctor",
        usage="%(prog)s [-o {table,json}] [kubelet flags]",
        description="Say whether this machine is ready, and what to do if not. It changes nothing.",
        epilog="Without kubelet flags it takes those of the agent that is running. Otherwise, without"
        f" --config or --config-dir, it checks the service's settings, in {CONFIG_DIR}.",
        allow_abbrev=False,
    )
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    return parser


def main(argv: Sequence[str]) -> int:
    options, flags = build_parser().parse_known_args(argv)
    findings = asyncio.run(examine(flags)) if flags else _examine_bare()
    if options.output == "json":
        rows = [
            {"check": f.check, "level": f.level, "stopsPods": f.stops_pods} | msgspec.to_builtins(f.problem)
            for f in findings
        ]
        ask.print_json(msgspec.json.encode({"ready": is_ready(findings), "findings": rows}))
    else:
        printing.print_table(("CHECK", "RESULT", "DETAIL"), ((f.check, f.level, f.problem) for f in findings))
        print(f"\n{_conclusion(findings)}")
    return 0 if is_ready(findings) else 1


def _examine_bare() -> list[CheckResult]:
    if not (found := _running_command()):
        return asyncio.run(examine([]))
    pid, flags, folder = found
    with contextlib.chdir(folder):  # for its relative paths
        findings = asyncio.run(examine(flags, are_complete=True))
    return [ok("flags", f"those of the running agent, PID {pid}"), *findings]


def _running_command() -> tuple[int, list[str], str] | None:
    """The PID, flags and working directory of an agent that sees the files that we see: not one in a lab."""
    usual = [places.socket_path(folder) for folder in (places.state_dir(), places.OBSERVER_STATE_DIR)]
    named = os.environ.get("NODEAGENT_SOCKET")
    for pid in filter(None, map(_agent_at, [named] if named else usual)):
        with contextlib.suppress(OSError, psutil.Error):
            if os.path.samefile(f"/proc/{pid}/ns/mnt", "/proc/self/ns/mnt"):
                # Before the first long flag stand only Python, its options, the program, and perhaps -v.
                flags = dropwhile(lambda word: not word.startswith("--"), psutil.Process(pid).cmdline())
                return pid, list(flags), f"/proc/{pid}/cwd"
    return None


async def examine(flags: list[str], are_complete: bool = False) -> list[CheckResult]:
    """Unless they `are_complete`, flags that name no file stand beside the service's settings."""
    settings, findings = _read_settings(flags, are_complete)
    findings += await machine_findings(settings, _agent_at(settings.socket_path))
    if settings.pulls.provider_config and settings.mode == "act":
        findings += await _provider_findings(settings)
    async with connect(settings) as runtime:
        findings += await runtime_findings(settings, runtime)
        answers = any(finding.check == "runtime" and finding.level == "ok" for finding in findings)
        return findings + (await take_over_findings(settings, runtime) if answers else [])


async def _provider_findings(settings: Settings) -> list[CheckResult]:
    try:
        config = await load_providers(LinuxHost(), settings)
    except Refusal as refusal:
        return [CheckResult("providers", "error", problem) for problem in refusal.problems]
    warnings = [CheckResult("providers", "warning", problem) for problem in config.warnings]
    return warnings or [ok("providers", ", ".join(provider.name for provider in config.providers))]


def connect(settings: Settings) -> CriRuntime:
    endpoints = settings.runtime_endpoint, settings.image_endpoint
    return CriRuntime(*endpoints, settings.runtime_timeout, events=False, registry=CollectorRegistry())


def is_ready(findings: list[CheckResult]) -> bool:
    return not any(finding.level == "error" or finding.stops_pods for finding in findings)


def _read_settings(flags: list[str], are_complete: bool) -> tuple[Settings, list[CheckResult]]:
    """Settings that are refused give way to the defaults, so that one run still shows every fault."""
    findings = []
    named = {flag.partition("=")[0].replace("_", "-") for flag in flags}
    if not are_complete and not named & {"--config", "--config-dir", "--simulated"}:
        if os.path.exists(CONFIG_DIR):
            flags = [f"--config-dir={CONFIG_DIR}", *flags]
        else:
            remedy = "Run 'sudo nodeagent service install', which makes one that fits this machine."
            findings.append(
                CheckResult("config", "warning", Problem("no config directory", remedy, CONFIG_DIR))
            )
    try:
        config = load(flags)
    except UsageError:
        raise
    except Refusal as refusal:
        findings += [CheckResult("config", "error", problem) for problem in refusal.problems]
        findings.append(
            CheckResult("config", "warning", Problem("the checks below go by the default settings"))
        )
        return load([flag for flag in flags if flag in ("--simulated", "--observe-only")]).settings, findings
    findings += [CheckResult("config", "warning", problem) for problem in config.warnings]
    return config.settings, findings or [ok("config", f"read {', '.join(config.files) or 'no files'}")]


def _agent_at(socket_path: str) -> int:
    return _running_agent(socket_path) or _running_agent(spare_socket_path(socket_path))


def _running_agent(socket_path: str) -> int:
    """The PID of the agent that listens there, or 0."""
    try:
        with socket.socket(socket.AF_UNIX) as peer, short_path(socket_path) as address:
            peer.settimeout(2)
            peer.connect(address)
            return int(struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    except OSError:
        return 0


def _conclusion(findings: list[CheckResult]) -> str:
    def checks(chosen: list[CheckResult]) -> str:
        return ", ".join(dict.fromkeys(finding.check for finding in chosen))

    if errors := [finding for finding in findings if finding.level == "error"]:
        return f"Not ready: the agent would refuse to start ({checks(errors)})."
    if blocks := [finding for finding in findings if finding.stops_pods]:
        return f"Not ready: the agent would start, but pods would have to wait ({checks(blocks)})."
    if warnings := [finding for finding in findings if finding.level == "warning"]:
        return f"Ready, with warnings ({checks(warnings)})."
    return "Ready."
