"""A scenario's runs, summed up for printing."""

import json
from collections.abc import Sequence
from itertools import chain

from msgspec import Struct

from nodeagent.config.fields import FIELDS, OBJECT_TYPES
from nodeagent.config.load import Config
from nodeagent.model.rules import RULES, Rules
from nodeagent.server.snapshot_answer import DECIDING_SETTINGS
from nodeagent.server.ui import SECRET_FIELDS
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.outcome import ScenarioOutcome, TimelineEntry
from nodeagent.sim.scenario.totals import TOTALS, Check, check, totals_of

READABLE_LENGTH = 40  # folded entries

_WINDOWS = (units.HOUR, units.DAY, units.WEEK)
_MEASURES = ("evictions", "timeUnderPressure", "pulledAgain", "peakImageDisk", "peakDisk")
_SHOWN_FIELDS = [
    name
    for name, field in FIELDS.items()
    if not field.flag_only and field.type not in OBJECT_TYPES and name not in SECRET_FIELDS
]


class Run(Struct, frozen=True):
    configuration: str  # its name
    config: Config
    rules: Rules
    outcome: ScenarioOutcome
    totals: dict[str, float]
    checks: tuple[Check, ...]

    @classmethod
    def of(
        cls,
        configuration: str,
        config: Config,
        scenario: Scenario,
        outcome: ScenarioOutcome,
        rules: Rules = RULES["nodeagent"],
    ) -> "Run":
        checks = tuple(check(expectation, outcome) for expectation in scenario.expectations)
        return cls(configuration, config, rules, outcome, totals_of(outcome), checks)

    @property
    def misses(self) -> list[Check]:
        return [each for each in self.checks if not each.met]

    def show(self, total: str) -> str:
        return TOTALS[total].unit.show(self.totals[total])

    def as_json(self) -> dict[str, object]:
        return {
            "configuration": self.configuration,
            "rules": self.rules.name,
            "totals": {name + TOTALS[name].unit.json_suffix: value for name, value in self.totals.items()},
            "expectations": [
                {"expect": c.expect, "line": c.line, "met": c.met, "actual": c.actual} for c in self.checks
            ],
            "timeline": self.outcome.timeline,
        }


def labels(runs: Sequence[Run]) -> list[str]:
    """What tells each run from the others."""
    if len({run.rules.name for run in runs}) == 1:
        return [run.configuration for run in runs]
    if len({run.configuration for run in runs}) == 1:
        return [run.rules.title for run in runs]
    return [f"{run.configuration}, {run.rules.title}" for run in runs]


def rules_used(runs: Sequence[Run]) -> str:
    return " and ".join(dict.fromkeys(run.rules.title for run in runs))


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


def measures(scenario: Scenario, runs: Sequence[Run]) -> list[str]:
    """The totals that settings are judged by, the gravest first. Less is better.

    Refusals count where there are any: a node that turns pods away looks good in every other figure.
    """
    refusals = ["refusals"] if any(run.totals["refusals"] for run in runs) else []
    return refusals + [name for name in _MEASURES if name in total_names(scenario)]


def total_rows(scenario: Scenario, runs: Sequence[Run]) -> list[tuple[str, ...]]:
    """The label, the name for `expect`, and each run's figure."""
    return [(TOTALS[name].label, name, *(run.show(name) for run in runs)) for name in total_names(scenario)]


def show_check(checked: Check) -> str:
    return f"{'met' if checked.met else 'NOT MET'}: {checked.shown}"


def check_rows(runs: Sequence[Run]) -> list[tuple[str, ...]]:
    return [
        (checks[0].expect, *map(show_check, checks))
        for checks in zip(*(run.checks for run in runs), strict=True)
    ]


def differing_settings(runs: Sequence[Run]) -> list[str]:
    values = [_flat_settings(run.config, _SHOWN_FIELDS) for run in runs]
    return sorted(name for name in set(chain(*values)) if len({each.get(name) for each in values}) > 1)


def shared_settings(runs: Sequence[Run]) -> list[str]:
    """The deciding settings that someone has chosen, and that all runs agree on."""
    chosen = {
        name
        for run in runs
        for name in _flat_settings(run.config, DECIDING_SETTINGS)
        if run.config.origin(name) != "default"
    }
    return sorted(chosen.difference(differing_settings(runs)))


def setting_rows(names: Sequence[str], runs: Sequence[Run]) -> list[tuple[str, ...]]:
    """Each run's value, and its origin."""
    values = [(_flat_settings(run.config, _SHOWN_FIELDS), run.config) for run in runs]
    return [
        (
            name,
            *(
                f"{each[name]} ({config.origin(name)})" if name in each else "not set"
                for each, config in values
            ),
        )
        for name in names
    ]


def _flat_settings(config: Config, fields: Sequence[str]) -> dict[str, str]:
    flat: dict[str, object] = {}
    for name in fields:
        if isinstance(value := config.values.get(name), dict):
            flat |= {f"{name}.{key}": item for key, item in value.items()}
        elif value is not None:
            flat[name] = value
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in flat.items()}
