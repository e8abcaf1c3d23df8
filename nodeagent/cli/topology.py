"""nodeagent topology: the machine's NUMA nodes, and who holds which CPUs, memory and devices."""

import argparse
from collections.abc import Iterator, Mapping, Sequence

from nodeagent.cli import ask, printing
from nodeagent.model.cpuset import format_cpuset
from nodeagent.model.quantity import format_bytes
from nodeagent.model.topology import HolderReport, NumaNodeReport, TopologyReport

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_RESERVED, _SHARED = "*", "."


def build_parser() -> argparse.ArgumentParser:
    return ask.parser(
        "topology", "Show the machine's NUMA nodes, and the CPUs, memory and devices allocated to pods."
    )


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    body = ask.ask(options, f"{ask.API}/topology")
    if options.output == "json":
        ask.print_json(body)
        return 0
    report = ask.decode(body, TopologyReport)
    pods = dict.fromkeys(holder.uid for holder in report.holders)
    letters = {uid: _letters(index) for index, uid in enumerate(pods)}
    printing.print_table((), _settings(report))
    for node in report.numa_nodes:
        print(f"\n{printing.bold(f'NUMA node {node.id}')}")
        printing.print_table((), _node_rows(node, report, letters))
    print()
    printing.print_text(
        f"A core is in brackets. After a CPU or device: {_RESERVED} reserved, {_SHARED} shared or free."
    )
    if report.holders:
        print()
        rows = (_holder_row(holder, letters[holder.uid]) for holder in report.holders)
        printing.print_table(("", "POD", "CONTAINER", "CPUS", "MEMORY", "DEVICES"), rows)
    return 0


def _letters(index: int) -> str:
    """a to z, then aa, ab and so on."""
    higher, last = divmod(index, len(_LETTERS))
    return (_letters(higher - 1) if higher else "") + _LETTERS[last]


def _settings(report: TopologyReport) -> Iterator[tuple[str, str]]:
    reserved = f", reserved {format_cpuset(report.reserved_cpus)}" if report.reserved_cpus else ""
    yield (
        "CPU manager",
        f"{report.cpu_manager_policy}{reserved}, shared pool {format_cpuset(report.shared_pool)}",
    )
    yield "Memory manager", report.memory_manager_policy
    scope = "" if report.topology_manager_policy == "none" else f", by {report.topology_manager_scope}"
    yield "Topology manager", report.topology_manager_policy + scope


def _node_rows(
    node: NumaNodeReport, report: TopologyReport, letters: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    marks = dict.fromkeys(report.reserved_cpus, _RESERVED)
    marks |= {cpu: letters[holder.uid] for holder in report.holders for cpu in holder.cpus}
    for socket in dict.fromkeys(core.socket for core in node.cores):
        cores = (core.cpus for core in node.cores if core.socket == socket)
        drawn = (f"[{'|'.join(f'{cpu}{marks.get(cpu, _SHARED)}' for cpu in cpus)}]" for cpus in cores)
        yield f"  socket {socket}", " ".join(drawn)
    for each in node.memory:
        size = f"{format_bytes(each.allocatable)} allocatable"
        yield f"  {each.type}", f"{size}, {format_bytes(each.held)} held" if each.held else size
    for resource, ids in node.devices.items():
        users = {name: letters[h.uid] for h in report.holders for name in h.devices.get(resource, ())}
        yield f"  {resource}", " ".join(f"{name}:{users.get(name, _SHARED)}" for name in ids)


def _holder_row(holder: HolderReport, letter: str) -> tuple[str, ...]:
    memory = (f"{format_bytes(m.size)} {m.type} on {format_cpuset(m.numa_nodes)}" for m in holder.memory)
    devices = (f"{resource}: {' '.join(ids)}" for resource, ids in holder.devices.items())
    cells = holder.container, format_cpuset(holder.cpus), ", ".join(memory), ", ".join(devices)
    return letter, holder.pod or holder.uid, *(cell or "-" for cell in cells)
