"""What the commands that ask the running agent share: options, finding it, and asking."""

import argparse
import contextlib
import http.client
import json
import os
import socket
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from nodeagent.cli import printing
from nodeagent.config import places
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server import answers
from nodeagent.server.socket_path import short_path, spare_socket_path

T = TypeVar("T")

API = answers.API
READ_BYTES = 1 << 16


def parser(command: str, description: str) -> argparse.ArgumentParser:
    """The options of every asking command; add the command's own."""
    options = argparse.ArgumentParser(f"nodeagent {command}", description=description, allow_abbrev=False)
    options.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    options.add_argument("--socket", metavar="PATH", help="the agent's socket (or set NODEAGENT_SOCKET)")
    options.add_argument("--root-dir", metavar="DIR", help=f"the agent's --root-dir ({places.ROOT_DIR})")
    return options


def find_agent(options: argparse.Namespace) -> str:
    """The path of the socket that answers."""
    peer, where = _connect(_candidates(options))
    peer.close()
    return where


def ask(options: argparse.Namespace, path: str, method: str = "GET", timeout: float = 30) -> bytes:
    """The body of the agent's answer. Anything else is a Refusal."""
    return b"".join(_chunks(options, path, method, timeout))


def ask_lines(options: argparse.Namespace, path: str) -> Iterator[list[bytes]]:
    """The lines of an answer that may take for ever, with their ends, in batches as they arrive."""
    begun: list[bytes] = []
    for chunk in _chunks(options, path, "GET", None):
        ended, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield [line + newline for line in b"".join((*begun, ended)).split(newline)]
            begun.clear()
        begun.append(rest)
    if last := b"".join(begun):
        yield [last]


def _chunks(options: argparse.Namespace, path: str, method: str, timeout: float | None) -> Iterator[bytes]:
    peer, where = _connect(_candidates(options))
    peer.settimeout(timeout)
    with contextlib.closing(http.client.HTTPConnection("nodeagent")) as connection:
        connection.sock = peer
        try:
            connection.request(method, path)
            response = connection.getresponse()
            if response.status != 200:
                raise _refusal(response.status, response.read().decode(errors="replace"))
            while chunk := response.read1(READ_BYTES):
                yield chunk
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)
        except TimeoutError:
            raise Refusal(Problem(f"no answer within {timeout:g} s", "See the agent's log.", where)) from None
        except (OSError, http.client.HTTPException):
            raise Refusal(Problem("the answer broke off", "Is the agent still running?", where)) from None


def _refusal(status: int, text: str) -> Refusal:
    width = printing.screen_width() - len("error: ")
    lines = [part for line in text.strip().split("\n") for part in printing.wrap(printing.plain(line), width)]
    return Refusal(Problem("\n".join(lines) or f"HTTP {status}"))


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


def _spare_for(path: str) -> list[str]:
    return [spare_socket_path(path)] if _is_mine(places.user_run_dir()) else []


def _is_mine(directory: str) -> bool:
    """Under /tmp, another user could have made it."""
    try:
        return os.lstat(directory).st_uid == os.geteuid()
    except OSError:
        return False


def _connect(paths: list[str]) -> tuple[socket.socket, str]:
    forbidden = []
    for path in (each for usual in paths for each in (usual, *_spare_for(usual))):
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
    message = f"no agent is running: nothing answers at {paths[0]}"
    message += " or the other usual places" if len(paths) > 1 else ""
    remedy = (
        "Start one (nodeagent, nodeagent lab, nodeagent --simulated), or name its --socket or --root-dir."
    )
    raise Refusal(Problem(f"{message}.\n{remedy}"))
