"""nodeagent ui: the status page, relayed to loopback behind a one-time token."""

import argparse
import json
import signal
import sys
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

from nodeagent.cli import ask

ADVICE = """
That address works once, in one browser. For a new one, run this command again.
From another machine, first: ssh -L {port}:127.0.0.1:{port} THIS_NODE
Ctrl-C closes the page's port; the agent runs on."""


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port; give a number up to 65535")
    return int(text)


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("ui", "Serve the status page on 127.0.0.1 until Ctrl-C, and print its address.")
    parser.add_argument("--port", type=_port, default=0, metavar="N", help="the port (any free one)")
    return parser


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    socket_path = ask.find_agent(options)
    if options.node:
        ask.ask(options, "/healthz/ping")

    from nodeagent.server.ui_relay import relayed_page  # late, so that help comes at once

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), relayed_page(socket_path, options.port) as address:
        address += f"&{urlencode({'node': options.node})}" if options.node else ""
        if options.output == "json":
            print(json.dumps({"ui": address}), flush=True)
        else:
            print(address, flush=True)
            print(ADVICE.format(port=urlsplit(address).port), file=sys.stderr)
        while True:
            signal.pause()
    return 0
