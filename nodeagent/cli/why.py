"""nodeagent why"""

import argparse
from urllib.parse import urlencode

from nodeagent.cli import ask, printing
from nodeagent.explain.explanation import Explanation

DESCRIPTION = "Say why a pod or an image is as it is: the cause, the evidence, and what happens next."


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("why", DESCRIPTION)
    parser.add_argument(
        "name", metavar="NAME", help="a pod, a manifest's file name, or an image's name or ID"
    )
    return parser


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    body = ask.ask(options, f"{ask.API}/why?{urlencode({'name': options.name}, errors='replace')}")
    if options.output == "json":
        ask.print_json(body)
        return 0
    answer = ask.decode(body, Explanation)
    printing.print_text(f"{answer.kind} {answer.name}: {answer.cause}", style=printing.bold)
    printing.print_text(answer.summary)
    if answer.evidence:
        print()
        printing.print_table(
            (),
            (
                ("" if number else f"  {each.label}:", line.expandtabs(4))
                for each in answer.evidence
                for number, line in enumerate(each.lines)
            ),
        )
    print()
    printing.print_table((), [("Next:", answer.next)])
    return 0
