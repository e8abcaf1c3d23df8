"""nodeagent pressure: each eviction signal against its thresholds, and overrides for a test."""

import argparse
from collections.abc import Collection, Sequence
from urllib.parse import urlencode

from nodeagent.cli import ask, printing
from nodeagent.model.problem import Problem, UsageError
from nodeagent.model.times import format_age
from nodeagent.pressure.reports import (
    PressureReport,
    SignalReport,
    parse_figures,
    parse_lifetime,
    parse_signal,
)
from nodeagent.pressure.signals import RESOURCES, format_amount

OVERRIDES = f"{ask.API}/pressure/overrides"


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser(
        "pressure",
        "Show each eviction signal against its thresholds. 'set SIGNAL=VALUE...' overrides a signal,"
        " and what the agent then removes or evicts is real; 'clear [SIGNAL...]' ends the override.",
    )
    parser.add_argument("action", nargs="?", choices=("set", "clear"))
    parser.add_argument("words", nargs="*", metavar="SIGNAL[=VALUE]", help="such as imagefs.available=8%%")
    parser.add_argument("--for", dest="lifetime", metavar="DURATION", help="end the override after this long")
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_intermixed_args(argv)
    body = ask.ask(options, *_request(options))
    report = ask.decode(body, PressureReport)
    if options.output == "json":
        ask.print_json(body)
    else:
        _print(report)
    if options.action == "set" and not report.conditions:
        _warn_of_missing_thresholds(report, parse_figures(options.words))
    return 0


def _request(options: argparse.Namespace) -> tuple[str, str]:
    """The path and method. Mistakes are found here, so that they are told even if no agent runs."""
    if options.action == "set":
        parse_figures(options.words)
        lifetime = {"for": options.lifetime} if parse_lifetime(options.lifetime) else {}
        return f"{OVERRIDES}?{urlencode({'set': options.words} | lifetime, doseq=True)}", "POST"
    if options.lifetime is not None:
        raise UsageError(Problem("belongs to 'pressure set'", "Leave it out.", field="--for"))
    if options.action == "clear":
        return (
            f"{OVERRIDES}?{urlencode([('signal', parse_signal(word)) for word in options.words])}",
            "DELETE",
        )
    return f"{ask.API}/pressure", "GET"


def _warn_of_missing_thresholds(report: PressureReport, overridden: Collection[str]) -> None:
    for signal in report.signals:
        if signal.signal in overridden and not signal.thresholds:
            remedy = "Give it one under evictionHard in a drop-in, and reload."
            printing.warn(Problem("has no threshold that this could meet", remedy, field=signal.signal))


def _print(report: PressureReport) -> None:
    printing.print_table(("SIGNAL", "AVAILABLE", "HARD", "SOFT", "STATE", "DISK"), map(_row, report.signals))
    print()
    for condition in report.conditions:
        end = f"; relieved since, and clears at {condition.clears_at}" if condition.clears_at else ""
        print(printing.plain(f"{condition.type}: {condition.message}{end}"))
    if not report.conditions:
        print("No pressure condition is raised.")
    for override in report.overrides:
        end = override.until or "'nodeagent pressure clear'"
        print(printing.plain(f"Override: {override.signal}={override.value}, until {end}"))
    if report.observe_only:
        print("This agent only observes: it reclaims and evicts nothing.")


def _row(signal: SignalReport) -> tuple[str, ...]:
    amount = format_amount(RESOURCES[signal.signal], signal.available).removesuffix(" inodes")
    limits = {
        each.kind: each.value + (f" for {format_age(each.grace_seconds)}" if each.grace_seconds else "")
        for each in signal.thresholds
    }
    states = {each.state for each in signal.thresholds}
    state = "met" if "Due" in states else "in grace" if "InGrace" in states else "ok" if states else "-"
    available = f"{amount} ({signal.available / signal.capacity:.1%})"
    return (
        signal.signal,
        available,
        limits.get("hard", "-"),
        limits.get("soft", "-"),
        state,
        signal.mountpoint,
    )
