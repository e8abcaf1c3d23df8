"""nodeagent events"""

import msgspec

from nodeagent.cli import ask
from nodeagent.model.event import Event
from nodeagent.server.answers import EventsAnswer


def main(argv: list[str]) -> int:
    parser = ask.parser("events", "List the agent's recent decisions, oldest first.")
    parser.add_argument("object", nargs="?", default="", help="only events whose object contains this text")
    parser.add_argument("--warnings", action="store_true", help="only warnings")
    options = parser.parse_args(argv)
    events = tuple(
        event
        for event in ask.decode(ask.ask(options, f"{ask.API}/events"), EventsAnswer).events
        if options.object in str(event.subject) and (event.type == "Warning" or not options.warnings)
    )
    if options.output == "json":
        ask.print_json(msgspec.json.encode(EventsAnswer(events)))
    elif events:
        ask.print_table(("AGE", "TYPE", "REASON", "OBJECT", "MESSAGE"), map(_row, events))
    else:
        print("No events.")
    return 0


def _row(event: Event) -> tuple[object, ...]:
    repeats = f" ({event.count} times in {ask.age(event.first_time)})" if event.count > 1 else ""
    return ask.age(event.last_time), event.type, event.reason, event.subject, event.message + repeats
