"""The table of results."""

from typing import NamedTuple


class Measure(NamedTuple):
    key: str
    title: str
    goal: float | None = None  # the most that the second column may be of the first


def print_table(measures, results):
    """`results` maps two names, the yardstick first, to their figures."""
    (yardstick, theirs), (subject, ours) = results.items()
    print(f"{'':<48}{yardstick:>11}{subject:>11}{'ratio':>9}{'goal':>7}")
    for key, title, goal in measures:
        ratio = ours[key] / theirs[key] if theirs[key] else None
        verdict = f"{goal:>7g}  {'met' if ratio <= goal else 'MISSED'}" if goal and ratio is not None else ""
        shown = "-" if ratio is None else f"{ratio:.3f}"
        print(f"{title:<48}{theirs[key]:>11.4g}{ours[key]:>11.4g}{shown:>9}{verdict}")
