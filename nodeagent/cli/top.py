"""nodeagent top"""

import argparse
import contextlib
import io
import json
import shutil
import sys
import time
from collections.abc import Iterator
from typing import NoReturn

from nodeagent.cli import ask, printing
from nodeagent.model.problem import Refusal
from nodeagent.model.quantity import format_bytes
from nodeagent.server.answers import ContainerUse, PodUse, TopAnswer

WATCH_SECONDS = 2
ROUTE = f"{ask.API}/top"
_HOME_AND_CLEAR = "\x1b[H\x1b[J"

Row = tuple[tuple[str, ...], PodUse | ContainerUse]


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("top", "Show the CPU and memory that the node and its pods use now.")
    parser.add_argument("-w", "--watch", action="store_true", help=f"refresh every {WATCH_SECONDS} s")
    parser.add_argument("--containers", action="store_true", help="a row for each container")
    parser.add_argument("--sort", choices=("cpu", "memory", "name"), default="cpu", help="default: cpu")
    return parser


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    body = ask.ask(options, ROUTE)
    if options.watch:
        _watch(body, options)
    if options.output == "json":
        ask.print_json(body)
    else:
        _print(ask.decode(body, TopAnswer), options)
    return 0


def _watch(body: bytes, options: argparse.Namespace) -> NoReturn:
    """Once it has begun, it outlasts a restart of the agent or the runtime."""
    while True:
        _print_frame(body, options)
        body, last_error = b"", ""
        while not body:
            time.sleep(WATCH_SECONDS)
            try:
                body = ask.ask(options, ROUTE)
            except Refusal as refusal:
                if str(refusal) != last_error:
                    printing.warn(str(refusal).splitlines()[0])
                last_error = str(refusal)


def _print_frame(body: bytes, options: argparse.Namespace) -> None:
    if options.output == "json":
        print(json.dumps(ask.decode(body, object)))
    elif sys.stdout.isatty():
        with contextlib.redirect_stdout(_Screen()) as screen:
            _print(ask.decode(body, TopAnswer), options)
        lines = screen.getvalue().splitlines()
        room = max(2, shutil.get_terminal_size().lines - 1)
        if len(lines) > room:
            lines[room - 1 :] = [f"({len(lines) - room + 1} more lines)"]
        print(_HOME_AND_CLEAR + "\n".join(lines))
    else:
        _print(ask.decode(body, TopAnswer), options)
        print()
    sys.stdout.flush()


class _Screen(io.StringIO):
    """Gathers a frame that is laid out for the terminal, so that it can be cut to its height."""

    def isatty(self) -> bool:
        return True


def _print(answer: TopAnswer, options: argparse.Namespace) -> None:
    node = answer.node
    cpu = f"{_cpu(node.cpu_millicores)} of {_cpu(node.cpu_capacity_millicores)}"
    memory = f"{_memory(node.memory_bytes)} of {_memory(node.memory_capacity_bytes)}"
    printing.print_text(
        f"Node {node.name}: CPU {cpu}{_share(node.cpu_millicores, node.cpu_capacity_millicores)},"
        f" memory {memory}{_share(node.memory_bytes, node.memory_capacity_bytes)}"
    )
    print()
    rows = list(_rows(answer, options.containers))
    if options.sort != "name":
        rows.sort(key=lambda row: _weight(row[1], options.sort), reverse=True)
    if not rows:
        print("No pod is running.")
        return
    names = ("NAMESPACE", "POD", "CONTAINER") if options.containers else ("NAMESPACE", "POD")
    printing.print_table((*names, "CPU", "LIMIT", "MEMORY", "LIMIT"), map(_cells, rows))


def _weight(use: PodUse | ContainerUse, sort: str) -> tuple[int, int]:
    """By the figures as shown, so that idle pods keep their places."""
    cpu, memory = round(use.cpu_millicores or 0), use.memory_bytes or 0
    return (cpu, memory) if sort == "cpu" else (memory, cpu)


def _rows(answer: TopAnswer, containers: bool) -> Iterator[Row]:
    for pod in answer.pods:
        if containers:
            yield from (((pod.namespace, pod.name, each.name), each) for each in pod.containers)
        else:
            yield (pod.namespace, pod.name), pod


def _cells(row: Row) -> tuple[str, ...]:
    names, use = row
    return (
        *names,
        _cpu(use.cpu_millicores),
        _cpu(use.cpu_limit_millicores) + _share(use.cpu_millicores, use.cpu_limit_millicores),
        _memory(use.memory_bytes),
        _memory(use.memory_limit_bytes) + _share(use.memory_bytes, use.memory_limit_bytes),
    )


def _cpu(millicores: float | None) -> str:
    return "-" if millicores is None else f"{millicores:.0f}m"


def _memory(size: int | None) -> str:
    return "-" if size is None else format_bytes(size)


def _share(used: float | None, of: int | None) -> str:
    return f" ({used / of:.0%})" if used is not None and of else ""
