"""nodeagent volumes: each volume's driver, state, use and pods."""

import argparse
from collections.abc import Sequence

from nodeagent.cli import ask, printing
from nodeagent.model.quantity import format_bytes
from nodeagent.model.volume import STEP_WORDS, VolumeFigures, VolumeReport, VolumesAnswer


def build_parser() -> argparse.ArgumentParser:
    return ask.parser("volumes", "List PVC, CSI, NFS and iSCSI volumes, with their state, use and pods.")


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    body = ask.ask(options, f"{ask.API}/volumes")
    if options.output == "json":
        ask.print_json(body)
        return 0
    if not (volumes := ask.decode(body, VolumesAnswer).volumes):
        print("No pod has a claimed, CSI, NFS or iSCSI volume.")
        return 0
    printing.print_table(("VOLUME", "DRIVER", "STATE", "USED", "PODS"), map(_row, volumes))
    notes = dict.fromkeys(
        f"{_name(volume)} waits for {STEP_WORDS[wait.step]}{wait.error and ': '}{wait.error}"
        for volume in volumes
        for wait in volume.waits
    )
    if notes:
        print("", *map(printing.plain, notes), sep="\n")
    return 0


def _name(volume: VolumeReport) -> str:
    return volume.name or volume.handle


def _row(volume: VolumeReport) -> tuple[str, ...]:
    pods = dict.fromkeys(f"{user.namespace}/{user.pod}" if user.pod else user.uid for user in volume.pods)
    return (
        _name(volume),
        volume.driver,
        volume.state,
        _use(volume.usage, volume.is_block),
        ", ".join(pods) or "-",
    )


def _use(usage: VolumeFigures | None, is_block: bool) -> str:
    if not (usage and usage.capacity_bytes):
        return "block" if is_block else "-"
    size = format_bytes(usage.capacity_bytes)
    if is_block:
        return f"block, {size}"
    return f"{format_bytes(usage.used_bytes)} of {size} ({usage.used_bytes / usage.capacity_bytes:.0%})"
