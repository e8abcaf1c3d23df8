"""What the commands that ask the running agent share: options, finding it, asking, and printing."""

import argparse
import http.client
import json
import os
import shutil
import socket
import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from nodeagent.config import places
from nodeagent.model.duration import format_age
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server import answers
from nodeagent.server.socket_path import short_path

T = TypeVar("T")

API = answers.API
MAX_WIDTH = 100
NARROWEST_COLUMN = 12
GAP = "  "


def parser(command: str, description: str) -> argparse.ArgumentParser:
    """The options of every asking command; add the command's own."""
    options = argparse.ArgumentParser(f"nodeagent {command}", description=description, allow_abbrev=False)
    options.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    options.add_argument("--socket", metavar="PATH", help="the agent's socket (or set NODEAGENT_SOCKET)")
    options.add_argument("--root-dir", metavar="DIR", help=f"the agent's --root-dir ({places.ROOT_DIR})")
    return options


def ask(options: argparse.Namespace, path: str, method: str = "GET", timeout: float = 30) -> bytes:
    """The body of the agent's answer. Anything else is a Refusal."""
    peer, where = _connect(_candidates(options))
    connection = http.client.HTTPConnection("nodeagent")
    connection.sock = peer
    peer.settimeout(timeout)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        body = response.read()
    except TimeoutError:
        raise Refusal(Problem(f"no answer within {timeout:g} s", "See the agent's log.", where)) from None
    except (OSError, http.client.HTTPException) as error:
        message = f"the answer broke off ({plain(error)})"
        raise Refusal(Problem(message, "Check that this is a running agent's socket.", where)) from None
    finally:
        connection.close()
    if response.status != 200:
        raise Refusal(Problem(plain(body.decode(errors="replace").strip()) or f"HTTP {response.status}"))
    return body


def decode(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        remedy = "If nodeagent was upgraded, restart the agent."
        raise Refusal(
            Problem(f"the agent's answer is not what this command expects ({error})", remedy)
        ) from None


def print_json(body: bytes) -> None:
    # json escapes everything outside ASCII, so no control character reaches the terminal.
    print(json.dumps(decode(body, object), indent=2))


def plain(value: object) -> str:
    """Text that a terminal shows and does not obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def age(moment: str) -> str:
    """How long ago an RFC 3339 time was."""
    return format_age(time.time() - datetime.fromisoformat(moment).timestamp())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Columns that fit the screen: the widest wrap, and nothing is cut. Empty headings are not printed."""
    table = [[plain(cell) for cell in row] for row in rows]
    if headings:
        table.insert(0, list(headings))
    widths = _fit([max(1, *map(len, column)) for column in zip(*table, strict=True)])
    for number, row in enumerate(table):
        cells = [
            textwrap.wrap(cell, width, break_on_hyphens=False)
            for cell, width in zip(row, widths, strict=True)
        ]
        for index in range(max(1, *map(len, cells))):
            parts = [
                "".join(cell[index : index + 1]).ljust(width)
                for cell, width in zip(cells, widths, strict=True)
            ]
            line = GAP.join(parts).rstrip()
            print(_bold(line) if headings and number == 0 else line)


def warn(problem: object, label: str = "warning") -> None:
    sys.stdout.flush()
    print(f"{label}: {plain(problem)}", file=sys.stderr)


def _fit(widths: list[int]) -> list[int]:
    screen = min(MAX_WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else MAX_WIDTH
    room = screen - len(GAP) * (len(widths) - 1)
    while sum(widths) > room and max(widths) > NARROWEST_COLUMN:
        # The last column is prose, which wraps better than names do, so it gives way first.
        widest = len(widths) - 1 if widths[-1] > room // 3 else widths.index(max(widths))
        widths[widest] -= 1
    return widths


def _bold(text: str) -> str:
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[1m{text}\x1b[0m" if styled else text


def _candidates(options: argparse.Namespace) -> list[str]:
    """Someone who names an agent never gets another: `gc` removes things."""
    if options.socket:
        return [options.socket]
    beside_root = places.socket_path(places.state_dir(options.root_dir or places.ROOT_DIR))
    if options.root_dir:
        return [beside_root]
    if named := os.environ.get("NODEAGENT_SOCKET"):
        return [named]
    own = [os.path.join(places.user_run_dir(), "lab.sock"), places.simulated_socket_path()]
    observer = places.socket_path(places.OBSERVER_STATE_DIR)
    return [beside_root, observer, *(own if _is_mine(places.user_run_dir()) else ())]


def _is_mine(directory: str) -> bool:
    """Under /tmp, another user could have made it."""
    try:
        return os.lstat(directory).st_uid == os.geteuid()
    except OSError:
        return False


def _connect(paths: list[str]) -> tuple[socket.socket, str]:
    forbidden = []
    for path in paths:
        peer = socket.socket(socket.AF_UNIX)
        peer.settimeout(5)
        try:
            with short_path(path) as address:
                peer.connect(address)
        except OSError as error:  # absent, or left behind by an agent that was killed
            peer.close()
            if isinstance(error, PermissionError):
                forbidden.append(path)
        else:
            return peer, path
    if forbidden:
        remedy = "Only the user who runs the agent may ask it: try sudo."
        raise Refusal(Problem("permission denied", remedy, forbidden[0]))
    remedy = (
        "Start one (nodeagent, nodeagent lab or nodeagent --simulated), or name its --socket or --root-dir."
    )
    raise Refusal(Problem(f"no agent is running: nothing answers at {', '.join(paths)}", remedy))
