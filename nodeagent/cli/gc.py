"""nodeagent gc: run a round of image collection now."""

import argparse
from collections.abc import Sequence

from nodeagent.cli import ask, printing
from nodeagent.cli.images import print_disks
from nodeagent.images.reports import RoundReport, title
from nodeagent.model.quantity import format_bytes

ROUND_TIMEOUT = 1800


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("gc", "Run image garbage collection now, with the agent's settings.")
    parser.add_argument(
        "--dry-run", action="store_true", help="show what would be removed, and remove nothing"
    )
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    path = f"{ask.API}/gc?dryRun={'true' if options.dry_run else 'false'}"
    body = ask.ask(options, path, "POST", ROUND_TIMEOUT)
    report = ask.decode(body, RoundReport)
    if options.output == "json":
        ask.print_json(body)
    else:
        _print_round(report)
    for warning in (*report.warnings, *report.shortfalls):
        printing.warn(warning)
    for removal in report.failed:
        printing.warn(f"cannot remove {title(removal.id, removal.names)}: {removal.error}", "error")
    refused = report.observe_only and not options.dry_run
    if refused:
        printing.warn("this agent runs with --observe-only, so it removed nothing. Use --dry-run.", "error")
    return 1 if report.failed or refused else 0


def _print_round(report: RoundReport) -> None:
    if report.removed:
        printing.print_table(
            ("WOULD REMOVE" if report.dry_run else "REMOVED", "SIZE", "FOR", "WHY"),
            ((title(r.id, r.names), format_bytes(r.size_bytes), r.cause, r.reason) for r in report.removed),
        )
        print()
    print(_summary(report))
    print_disks(report.disks)


def _summary(report: RoundReport) -> str:
    count = f"{len(report.removed)} of {len(report.removed) + report.remaining} images"
    if not report.removed:
        opening = "Nothing was removed" if report.failed else "Nothing is due for removal"
        return f"{opening}. `nodeagent images` shows why each image stays."
    if not report.dry_run:
        return f"Removed {count}, which freed {format_bytes(report.freed_bytes)}."
    if any(removal.cause == "space" for removal in report.removed):
        return f"Would remove about {count}: a real round measures the disk after each removal."
    return f"Would remove {count}."
