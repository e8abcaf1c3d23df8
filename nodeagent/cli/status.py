"""nodeagent status"""

from nodeagent.cli import ask
from nodeagent.model.quantity import format_bytes
from nodeagent.server.answers import DiskAnswer, PodCounts, RuntimeAnswer, StatsAnswer, StatusAnswer

MODES = {"act": "running pods", "observe": "observing only", "simulate": "simulated"}


def main(argv: list[str]) -> int:
    options = ask.parser("status", "Show the running agent on one screen.").parse_args(argv)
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
        ("Pods:", _pods(status.pods)),
        ("Layout:", f"{filesystems.layout or 'unknown'}. {filesystems.reason}"),
    ]
    ask.print_table((), facts)
    if filesystems.disks:
        print()
        ask.print_table(
            ("DISK", "SIZE", "FREE", "USED", "INODES USED", "MOUNTED ON"), map(_disk, filesystems.disks)
        )
    for warning in status.warnings:
        ask.warn(warning)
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


def _disk(disk: DiskAnswer) -> tuple[str, ...]:
    return (
        disk.role,
        format_bytes(disk.capacity_bytes),
        format_bytes(disk.available_bytes),
        _used(disk.available_bytes, disk.capacity_bytes),
        _used(disk.inodes_free, disk.inodes),
        disk.mountpoint,
    )


def _used(free: int, total: int) -> str:
    """Reckoned as image collection does: what is reserved for root counts as used."""
    return f"{100 - free * 100 // total}%" if total else "-"
