"""nodeagent images: each image's last use, why it stays and when it goes."""

import argparse
from collections.abc import Sequence
from datetime import datetime

from nodeagent.cli import ask, printing
from nodeagent.images.reports import DiskReport, ImageReport, ImagesReport, title
from nodeagent.model.quantity import format_bytes
from nodeagent.model.times import format_age


def build_parser() -> argparse.ArgumentParser:
    return ask.parser("images", "List images, why each is kept and when it will be removed.")


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    body = ask.ask(options, f"{ask.API}/images")
    if options.output == "json":
        ask.print_json(body)
        return 0
    report = ask.decode(body, ImagesReport)
    if report.images:
        printing.print_table(
            ("IMAGE", "SIZE", "LAST USED", "GOES", "WHY"), (_row(image, report) for image in report.images)
        )
    else:
        print("There are no images.")
    print()
    print_disks(report.disks)
    if report.layout:
        print(printing.plain(f"Layout: {report.layout}. {report.layout_reason}"))
    if report.observe_only:
        print("This agent only observes, so it removes nothing.")
    for warning in report.warnings:
        printing.warn(warning)
    return 0


def print_disks(disks: Sequence[DiskReport]) -> None:
    for disk in disks:
        kind = "Image" if disk.holds == "images" else "Content store"
        print(
            f"{kind} disk {printing.plain(disk.mountpoint)}:"
            f" {disk.used_percent}% full, {format_bytes(disk.available_bytes)} of"
            f" {format_bytes(disk.capacity_bytes)} free; high threshold {disk.high_percent}%,"
            f" low {disk.low_percent}%."
        )


def _row(image: ImageReport, report: ImagesReport) -> tuple[str, ...]:
    other_tags = sum("@" not in name for name in image.names[1:])
    name = title(image.id, image.names) + (f" (+{other_tags})" if other_tags else "")
    return name, format_bytes(image.size_bytes), _last_use(image, report.time), _goes(image), image.reason


def _last_use(image: ImageReport, now: str) -> str:
    if image.last_used is None:
        return "never"
    idle = datetime.fromisoformat(now) - datetime.fromisoformat(image.last_used)
    return "now" if image.in_use else f"{format_age(idle.total_seconds())} ago"


def _goes(image: ImageReport) -> str:
    if image.expires_in_seconds is not None:
        return "now" if image.state == "Expired" else f"in {format_age(image.expires_in_seconds)}"
    return "at threshold" if image.state in ("Unused", "TooYoung") else "-"
