"""--ignore NAME, for the commands that print warnings about settings."""

import argparse
from collections.abc import Collection, Iterable

from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.config.warnings import WarningName
from nodeagent.model.problem import NamedWarning


def add_ignore_option(parser: argparse.ArgumentParser, own_names: Iterable[str] = ()) -> None:
    """Gives `options.ignore`. `own_names` are those of the command's own warnings."""
    names = sorted([*map(str, WarningName), *own_names])

    def known(name: str) -> str:
        if name in names:
            return name
        remedy = did_you_mean(name, names, f"Errors cannot be ignored. The names are {', '.join(names)}.")
        raise argparse.ArgumentTypeError(f"no warning is named {quoted(name)}. {remedy}")

    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        type=known,
        choices=names,  # for shell completion
        metavar="NAME",
        help="silence the warnings that end in [NAME]; may be repeated",
    )


def not_ignored(warnings: Iterable[NamedWarning], ignored: Collection[str]) -> list[NamedWarning]:
    return [warning for warning in warnings if warning.name not in ignored]
