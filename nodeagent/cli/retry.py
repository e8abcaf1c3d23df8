"""nodeagent retry"""

import argparse
from urllib.parse import urlencode

from nodeagent.cli import ask, printing
from nodeagent.model.retry import RetryAnswer


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("retry", "End a pod's back-off, so that what has failed is tried again now.")
    parser.add_argument("pod", metavar="POD", help="any name of a pod that 'nodeagent why' takes")
    return parser


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    body = ask.ask(options, f"{ask.API}/retry?{urlencode({'name': options.pod}, errors='replace')}", "POST")
    if options.output == "json":
        ask.print_json(body)
        return 0
    answer = ask.decode(body, RetryAnswer)
    for each in answer.ended:
        printing.print_text(f"Pod {answer.name}: ended {each}.")
    if not answer.ended:
        printing.print_text(f"Pod {answer.name}: there is no back-off to end.")
    if not answer.ended or answer.cause == "RuntimeDown":
        printing.print_text(f"{answer.summary} {answer.next}")
    return 0
