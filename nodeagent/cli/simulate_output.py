"""What `nodeagent simulate` prints on a terminal."""

import math
from collections.abc import Sequence

from nodeagent.cli import printing
from nodeagent.model.times import format_age
from nodeagent.sim.scenario import results
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.results import Run
from nodeagent.sim.scenario.sweep import UNBEATEN, Sweep
from nodeagent.sim.scenario.units import clock_time

_BAR = 12  # characters, at the largest figure
_HEADINGS = {
    "refusals": "REFUSALS",
    "evictions": "EVICTIONS",
    "timeUnderPressure": "UNDER PRESSURE",
    "pulledAgain": "PULLED AGAIN",
    "peakImageDisk": "PEAK IMAGE DISK",
    "peakDisk": "PEAK DISK",
}


def print_heading(scenario: Scenario, runs: Sequence[Run]) -> None:
    facts = (
        f"{format_age(scenario.duration)}, layout {scenario.machine.layout}, by {results.rules_used(runs)}"
    )
    printing.print_text(f"{scenario.source}: {facts}. {' '.join(scenario.description.split())}")


def print_runs(scenario: Scenario, runs: Sequence[Run], unfolded: bool) -> None:
    labels = results.labels(runs) if len(runs) > 1 else [""]
    for run, label in zip(runs, labels, strict=True):
        print(f"\nWith {printing.plain(label)}:" if label else "")
        _print_timeline(run, unfolded)
    settings = [*results.differing_settings(runs), *results.shared_settings(runs)]
    for headings, rows in (
        (("SETTING", *(label or "VALUE" for label in labels)), results.setting_rows(settings, runs)),
        (("TOTAL", "NAME", *(label or "VALUE" for label in labels)), results.total_rows(scenario, runs)),
        (("EXPECT", *(label or "RESULT" for label in labels)), results.check_rows(runs)),
    ):
        if rows:
            print()
            printing.print_table(headings, rows)
    print()
    hint = " --rules both sets nodeagent's beside the kubelet's." * (len({run.rules for run in runs}) == 1)
    printing.print_text(f"These are {results.rules_used(runs)}.{hint}")


def print_sweep(sweep: Sweep) -> None:
    """The drop-in comes last, and has its rules in a comment, so that it can be copied alone."""
    chosen, headings = sweep.chosen, [_HEADINGS[name] for name in sweep.measures]
    # A field's name is too long for the head of a column.
    columns = {f"S{number}": name for number, name in enumerate(chosen.combination.values, 1)}
    print(f"\nBy {chosen.run.rules.title}:")
    printing.print_table((), [(f"{short}:", name) for short, name in columns.items()])
    print()
    printing.print_table(
        ("#", *columns, *headings, ""),
        (
            (
                each.number,
                *each.combination.values.values(),
                *map(each.run.show, sweep.measures),
                sweep.verdict(each),
            )
            for each in sweep.candidates
        ),
    )
    print()
    printing.print_table(
        ("#", *headings),
        (
            (
                f"{each.number}{'*' * each.unbeaten}",
                *("|" + "=" * math.ceil(_BAR * sweep.share(each, name)) for name in sweep.measures),
            )
            for each in sweep.candidates
        ),
    )
    print()
    printing.print_text(
        f"{UNBEATEN} The plot marks those with *; shorter is better. --choose N picks another."
    )
    print(f"\n# Number {chosen.number}, by {chosen.run.rules.title}\n{chosen.combination.drop_in}", end="")


def _print_timeline(run: Run, unfolded: bool) -> None:
    timeline = run.outcome.timeline
    folded = [[entry] for entry in timeline] if unfolded else results.fold(timeline)
    if not timeline:
        print("Nothing was pulled, removed or evicted.")
        return
    rows = ((clock_time(group[0].at_seconds), group[0].reason, results.tell(group)) for group in folded)
    printing.print_table(("TIME", "WHAT", "WHY"), rows)
    if len(folded) < len(timeline):
        print(f"{len(timeline)} entries are folded into {len(folded)}; --all prints each.")
