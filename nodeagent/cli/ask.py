"""What the commands that ask the running agent share: options, and asking."""

import argparse
import contextlib
import json
from collections.abc import Iterator

from nodeagent.cli import printing
from nodeagent.client import AgentClient, Refused, T, decode
from nodeagent.config import places
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.answers import API

__all__ = ["API", "T", "ask", "ask_lines", "decode", "find_agent", "fitted", "parser", "print_json"]


def parser(command: str, description: str) -> argparse.ArgumentParser:
    """The options of every asking command; add the command's own."""
    options = argparse.ArgumentParser(f"nodeagent {command}", description=description, allow_abbrev=False)
    options.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    options.add_argument("--socket", metavar="PATH", help="the agent's socket (or set NODEAGENT_SOCKET)")
    options.add_argument("--root-dir", metavar="DIR", help=f"the agent's --root-dir ({places.ROOT_DIR})")
    options.add_argument("--node", metavar="NAME", help="which node of a fleet")
    return options


def find_agent(options: argparse.Namespace) -> str:
    """The path of the socket that answers."""
    return _client(options).find()


def ask(options: argparse.Namespace, path: str, method: str = "GET", timeout: float = 30) -> bytes:
    """The body of the agent's answer. Anything else is a Refusal."""
    with fitted():
        return _client(options).request(path, method, None, timeout)


def ask_lines(options: argparse.Namespace, path: str) -> Iterator[list[bytes]]:
    with fitted():
        yield from _client(options).lines(path)


@contextlib.contextmanager
def fitted() -> Iterator[None]:
    """The agent's words of refusal are wrapped to the screen."""
    try:
        yield
    except Refused as refused:
        width, lines = printing.screen_width() - len("error: "), str(refused).split("\n")
        parts = (part for line in lines for part in printing.wrap(printing.plain(line), width))
        raise Refusal(Problem("\n".join(parts))) from None


def print_json(body: bytes) -> None:
    # json escapes everything outside ASCII, so no control character reaches the terminal.
    print(json.dumps(decode(body, object), indent=2))


def _client(options: argparse.Namespace) -> AgentClient:
    return AgentClient(options.socket, root_dir=options.root_dir, node=options.node)
