"""nodeagent events"""

import argparse
import json
import sys
from datetime import datetime
from typing import NoReturn

import msgspec

from nodeagent.cli import ask, printing
from nodeagent.model.event import Event
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.answers import EventsAnswer

# A stream cannot measure its rows first.
STREAM_COLUMNS = {"TIME": 8, "REASON": 19, "OBJECT": 26, "MESSAGE": 0}


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("events", "List the agent's recent events, oldest first.")
    parser.add_argument(
        "object", nargs="?", default="", metavar="POD", help="a pod, or part of any object's name"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing events as they happen")
    parser.add_argument("--warnings", action="store_true", help="only warnings")
    return parser


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    if options.follow:
        _follow(options)
    everything = ask.decode(ask.ask(options, f"{ask.API}/events"), EventsAnswer).events
    events = tuple(event for event in everything if _is_wanted(event, options))
    if options.output == "json":
        ask.print_json(msgspec.json.encode(EventsAnswer(events)))
    elif events:
        printing.print_table(
            ("AGE", "REASON", "OBJECT", "MESSAGE"), ((printing.age(e.last_time), *_cells(e)) for e in events)
        )
    else:
        printing.print_text(
            f"No such events among the agent's {len(everything)}." if everything else "No events."
        )
    return 0


def _is_wanted(event: Event, options: argparse.Namespace) -> bool:
    return options.object in str(event.subject) and (event.type == "Warning" or not options.warnings)


def _follow(options: argparse.Namespace) -> NoReturn:
    """Ends only with an error, or when interrupted."""
    *widths, _ = STREAM_COLUMNS.values()
    widths.append(
        max(
            printing.NARROWEST_COLUMN, printing.screen_width() - sum(widths) - len(printing.GAP) * len(widths)
        )
    )
    heading = (
        ""
        if options.output == "json"
        else printing.bold(*printing.row_lines(list(STREAM_COLUMNS), widths)) + "\n"
    )
    for lines in ask.ask_lines(options, f"{ask.API}/events?follow=true"):
        print(heading, end="")
        heading = ""
        for event in (ask.decode(line, Event) for line in lines):
            if not _is_wanted(event, options):
                continue
            if options.output == "json":
                print(json.dumps(msgspec.to_builtins(event)))
            else:
                time = f"{datetime.fromisoformat(event.last_time).astimezone():%H:%M:%S}"
                print(*printing.row_lines([time, *map(printing.plain, _cells(event))], widths), sep="\n")
        sys.stdout.flush()
    raise Refusal(Problem("the agent has stopped"))


def _cells(event: Event) -> tuple[str, str, str]:
    subject = str(event.subject).replace("pod/default/", "pod/", 1)
    repeats = f" ({event.count} times in {printing.age(event.first_time)})" if event.count > 1 else ""
    return event.reason, subject, f"{'Warning: ' if event.type == 'Warning' else ''}{event.message}{repeats}"
