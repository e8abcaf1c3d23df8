"""nodeagent status"""

import argparse

from nodeagent.cli import ask, printing
from nodeagent.model.quantity import format_bytes
from nodeagent.pressure.reports import PressureReport
from nodeagent.pressure.signals import MEMORY
from nodeagent.server.answers import (
    ClusterAnswer,
    DiskAnswer,
    PodCounts,
    RuntimeAnswer,
    StatsAnswer,
    StatusAnswer,
)

MODES = {"act": "running pods", "observe": "observing only", "simulate": "simulated"}


def build_parser() -> argparse.ArgumentParser:
    return ask.parser("status", "Show the running agent on one screen.")


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    body = ask.ask(options, f"{ask.API}/status")
    if options.output == "json":
        ask.print_json(body)
        return 0
    status = ask.decode(body, StatusAnswer)
    filesystems = status.filesystems
    facts = [
        ("Agent:", f"nodeagent {status.version}, {MODES.get(status.mode, status.mode)}"),
        ("Node:", status.node),
        ("Runtime:", _runtime(status.runtime)),
        ("Cgroups:", f"v{status.cgroup_version}, {status.cgroup_driver} driver"),
        ("Stats:", _stats(status.stats)),
        ("Cluster:", _cluster(status.cluster)),
        ("Pods:", _pods(status.pods) + (", when the runtime last answered" if status.runtime.error else "")),
        *_pressure(status.pressure),
        ("Layout:", f"{filesystems.layout or 'unknown'}. {filesystems.reason}"),
    ]
    printing.print_table((), facts)
    if filesystems.disks:
        print()
        printing.print_table(
            ("DISK", "SIZE", "USED", "IMAGE GC", "FREE", "EVICTS BELOW", "FREE INODES", "MOUNTED ON"),
            (_disk(disk, status.pressure) for disk in filesystems.disks),
        )
    if status.not_ready:
        print()
        rows = ((f"{pod.namespace}/{pod.name}", pod.cause, pod.summary) for pod in status.not_ready)
        printing.print_table(("NOT READY", "REASON", "MESSAGE"), rows)
        if more := status.not_ready_count - len(status.not_ready):
            print(f"and {more} more; 'nodeagent pods' lists all")
    for warning in status.warnings:
        printing.warn(warning)
    return 0


def _runtime(runtime: RuntimeAnswer) -> str:
    place = f"{runtime.name} {runtime.version} at {runtime.endpoint}" if runtime.name else runtime.endpoint
    if runtime.error:
        return f"{place}, not answering: {runtime.error}"
    return place if runtime.network_ready else f"{place}, network not ready"


def _stats(stats: StatsAnswer) -> str:
    source = f"from {stats.source}" if stats.source else "none"
    return f"{source}, because {stats.reason}" if stats.source and stats.reason else source


def _pods(pods: PodCounts) -> str:
    phases = ", ".join(f"{count} {phase}" for phase, count in pods.by_phase.items())
    ours = f"{pods.ready} of {pods.total} ready ({phases})" if pods.total else "none of our own"
    return f"{ours}; {pods.foreign} foreign" if pods.foreign else ours


def _cluster(cluster: ClusterAnswer | None) -> str:
    if cluster is None:
        return "none (standalone)"
    state = "connected" if cluster.registered else "not registered yet"
    if cluster.failures:
        state = (
            f"{len(cluster.failures)} kinds of call are failing"
            if cluster.failures[1:]
            else "a call is failing"
        )
    return f"{state} ({cluster.kubeconfig})"


def _pressure(report: PressureReport) -> list[tuple[str, str]]:
    conditions = [
        f"{each.type}: {each.message}"
        + (f"; relieved since, and clears at {each.clears_at}" if each.clears_at else "")
        for each in report.conditions
    ]
    rows = [
        ("" if number else "Conditions:", text) for number, text in enumerate(conditions or ["no pressure"])
    ]
    if memory := next((signal for signal in report.signals if signal.signal == MEMORY), None):
        thresholds = _threshold_text(report, MEMORY)
        free = f"{format_bytes(memory.available)} of {format_bytes(memory.capacity)} available"
        rows.insert(0, ("Memory:", f"{free}; evicts below {thresholds}" if thresholds else free))
    if report.overrides:
        rows.append(("Overrides:", ", ".join(f"{each.signal}={each.value}" for each in report.overrides)))
    return rows


def _disk(disk: DiskAnswer, pressure: PressureReport) -> tuple[str, ...]:
    # Rounded as image collection does; what is reserved for root counts as used.
    free = _percent(disk.available_bytes, disk.capacity_bytes)
    collection = "-"
    if disk.gc_high_percent is not None:
        collection = f"{disk.gc_high_percent}% to {disk.gc_low_percent}%"
        collection += " (met)" if 100 - free >= disk.gc_high_percent else ""
    inodes = f"{_percent(disk.inodes_free, disk.inodes)}%" if disk.inodes else "-"
    if thresholds := _threshold_text(pressure, f"{disk.role}.inodesFree"):
        inodes += f", min {thresholds}"
    return (
        disk.role,
        format_bytes(disk.capacity_bytes),
        f"{100 - free}%",
        collection,
        format_bytes(disk.available_bytes),
        _threshold_text(pressure, f"{disk.role}.available") or "-",
        inodes,
        disk.mountpoint,
    )


def _threshold_text(report: PressureReport, name: str) -> str:
    states = {"Due": " (met)", "InGrace": " (in grace)"}
    return ", ".join(
        f"{'soft ' if each.kind == 'soft' else ''}{each.value}{states.get(each.state, '')}"
        for signal in report.signals
        if signal.signal == name
        for each in signal.thresholds
    )


def _percent(part: int, total: int) -> int:
    return part * 100 // total if total else 100
