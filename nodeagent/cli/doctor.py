"""nodeagent doctor: say whether this machine is ready, and what to do if not."""

import argparse
import asyncio
import os
import socket
import struct
from collections.abc import Sequence

import msgspec
from prometheus_client import CollectorRegistry

from nodeagent.checks import CheckResult, machine_findings, runtime_findings
from nodeagent.checks.finding import ok
from nodeagent.checks.take_over import take_over_findings
from nodeagent.cli import ask, printing
from nodeagent.config.load import load
from nodeagent.config.places import CONFIG_DIR
from nodeagent.config.settings import Settings
from nodeagent.cri.client import CriRuntime
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.server.socket_path import short_path, spare_socket_path


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nodeagent doctor",
        usage="%(prog)s [-o {table,json}] [kubelet flags]",
        description="Say whether this machine is ready, and what to do if not. It changes nothing.",
        epilog=f"Without --config or --config-dir it checks the service's settings, in {CONFIG_DIR}.",
        allow_abbrev=False,
    )
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    return parser


def main(argv: Sequence[str]) -> int:
    options, flags = build_parser().parse_known_args(argv)
    findings = asyncio.run(examine(flags))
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


async def examine(flags: list[str]) -> list[CheckResult]:
    settings, findings = _read_settings(flags)
    agent = _running_agent(settings.socket_path) or _running_agent(spare_socket_path(settings.socket_path))
    findings += await machine_findings(settings, agent)
    async with connect(settings) as runtime:
        findings += await runtime_findings(settings, runtime)
        answers = any(finding.check == "runtime" and finding.level == "ok" for finding in findings)
        return findings + (await take_over_findings(settings, runtime) if answers else [])


def connect(settings: Settings) -> CriRuntime:
    endpoints = settings.runtime_endpoint, settings.image_endpoint
    return CriRuntime(*endpoints, settings.runtime_timeout, events=False, registry=CollectorRegistry())


def is_ready(findings: list[CheckResult]) -> bool:
    return not any(finding.level == "error" or finding.stops_pods for finding in findings)


def _read_settings(flags: list[str]) -> tuple[Settings, list[CheckResult]]:
    """Settings that are refused give way to the defaults, so that one run still shows every fault."""
    findings = []
    named = {flag.partition("=")[0].replace("_", "-") for flag in flags}
    if not named & {"--config", "--config-dir", "--simulated"}:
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
