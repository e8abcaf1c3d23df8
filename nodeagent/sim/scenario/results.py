"""A scenario's runs, summed up for printing."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct

from nodeagent.config.load import Config
from nodeagent.config.spelling import quoted
from nodeagent.server.snapshot_answer import DECIDING_SETTINGS
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.outcome import ScenarioOutcome, TimelineEntry
from nodeagent.sim.scenario.totals import TOTALS, Check, check, totals_of

READABLE_LENGTH = 40  # folded entries

_WINDOWS = (units.HOUR, units.DAY, units.WEEK)


class Run(Struct, frozen=True):
    label: str
    config: Config
    outcome: ScenarioOutcome
    totals: dict[str, float]
    checks: tuple[Check, ...]

    @classmethod
    def of(cls, label: str, config: Config, scenario: Scenario, outcome: ScenarioOutcome) -> "Run":
        checks = tuple(check(expectation, outcome) for expectation in scenario.expectations)
        return cls(label, config, outcome, totals_of(outcome), checks)

    def as_json(self) -> dict[str, object]:
        return {
            "configuration": self.label,
            "totals": {name + TOTALS[name].unit.json_suffix: value for name, value in self.totals.items()},
            "expectations": [
                {"expect": c.expect, "line": c.line, "met": c.met, "actual": c.actual} for c in self.checks
            ],
            "timeline": self.outcome.timeline,
        }


def fold(timeline: Sequence[TimelineEntry]) -> list[list[TimelineEntry]]:
    """Repeats go with the first of their hour, day or week: the shortest that leaves a readable list."""
    folded = [[entry] for entry in timeline]
    for window in (*_WINDOWS, float("inf")):
        if len(folded) <= READABLE_LENGTH:
            break
        groups: dict[tuple[float, str, str], list[TimelineEntry]] = {}
        for entry in timeline:
            groups.setdefault((entry.at_seconds // window, entry.reason, entry.group), []).append(entry)
        folded = list(groups.values())
    return folded


def tell(entries: Sequence[TimelineEntry]) -> str:
    """The first in full, and how many follow."""
    first, more = entries[0], len(entries) - 1
    text = f"{first.subject.name}: {first.message}" if first.subject.kind == "Pod" else first.message
    return f"{text} [+{more} like it, until {units.clock_time(entries[-1].at_seconds)}]" if more else text


def total_names(scenario: Scenario) -> list[str]:
    return [name for name in TOTALS if name != "peakImageDisk" or scenario.machine.layout != "single"]


def total_rows(scenario: Scenario, runs: Sequence[Run]) -> list[tuple[str, ...]]:
    """The label, the name for `expect`, and each run's figure."""
    return [
        (TOTALS[name].label, name, *(TOTALS[name].unit.show(run.totals[name]) for run in runs))
        for name in total_names(scenario)
    ]


def show_check(checked: Check) -> str:
    return f"{'met' if checked.met else 'NOT MET'}: {checked.shown}"


def check_rows(runs: Sequence[Run]) -> list[tuple[str, ...]]:
    return [
        (checks[0].expect, *map(show_check, checks))
        for checks in zip(*(run.checks for run in runs), strict=True)
    ]


def setting_rows(runs: Sequence[Run]) -> list[tuple[str, ...]]:
    """The deciding settings that someone has chosen, with each run's value and its origin."""
    values = [_flat_settings(run.config) for run in runs]
    return [
        (
            name,
            *(
                f"{each[name]} ({run.config.origin(name)})" if name in each else "not set"
                for run, each in zip(runs, values, strict=True)
            ),
        )
        for name in sorted(set(chain(*values)))
        if any(
            name in each and run.config.origin(name) != "default"
            for run, each in zip(runs, values, strict=True)
        )
    ]


def _flat_settings(config: Config) -> dict[str, str]:
    flat: dict[str, object] = {}
    for name in DECIDING_SETTINGS:
        if isinstance(value := config.values.get(name), dict):
            flat |= {f"{name}.{key}": item for key, item in value.items()}
        elif value is not None:
            flat[name] = value
    return {name: value if isinstance(value, str) else quoted(value) for name, value in flat.items()}
