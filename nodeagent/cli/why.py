"""nodeagent why"""

import argparse
from urllib.parse import urlencode

from nodeagent.cli import ask, printing
from nodeagent.explain.explanation import Evidence, Explanation
from nodeagent.explain.names import THE_NODE

DESCRIPTION = (
    "Say why the node, a pod or an image is as it is: the cause, the evidence, and what happens next."
)


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("why", DESCRIPTION)
    parser.add_argument(
        "name",
        metavar="NAME",
        nargs="?",
        default=THE_NODE,
        help="a pod, a manifest's file name, or an image's name or ID; without one, the node",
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
    if answer.kind == "Node":
        _print_node(answer)
        return 0
    printing.print_text(answer.summary)
    if answer.evidence:
        print()
        _print_evidence(answer.evidence)
    print()
    printing.print_table((), [("Next:", answer.next)])
    return 0


def _print_node(answer: Explanation) -> None:
    if answer.cause == "Healthy":
        printing.print_text(answer.summary)
    for each in answer.findings:
        print()
        printing.print_text(f"{each.severity.title()} {each.cause}: {each.summary}", style=printing.bold)
        _print_evidence((*each.evidence, Evidence("Next", (each.next,))))


def _print_evidence(evidence: tuple[Evidence, ...]) -> None:
    printing.print_table(
        (),
        (
            ("" if number else f"  {each.label}:", line.expandtabs(4))
            for each in evidence
            for number, line in enumerate(each.lines)
        ),
    )
