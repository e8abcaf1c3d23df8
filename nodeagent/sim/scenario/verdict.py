"""Which missed expectations fail a simulation, and what to warn of in its results."""

import enum
from collections.abc import Iterator, Sequence

from nodeagent.model.problem import NamedWarning, Problem
from nodeagent.sim.scenario import results
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.results import Run
from nodeagent.sim.scenario.sweep import Sweep


class ResultWarning(enum.StrEnum):
    """Users' CI jobs hold these names, so none is ever renamed or removed."""

    SAME_SETTINGS = "same-settings"
    SAME_RESULTS = "same-results"
    MISS_NOT_COUNTED = "miss-not-counted"
    REFUSED_COMBINATION = "refused-combination"

    def of(self, message: str, remedy: str) -> NamedWarning:
        return NamedWarning(message, remedy, name=self.value)


_NO_DIFFERENCE = (
    "The scenario may never reach what differs; 'nodeagent snapshot --record' writes one that moves."
)


def misses(scenario: Scenario, runs: Sequence[Run], judged: Sequence[Run]) -> Iterator[Problem]:
    for run, label in zip(runs, results.labels(runs), strict=True):
        if any(run is each for each in judged):
            where = f" with {label}" * (len(runs) > 1)
            for miss in run.misses:
                message = f"expected {miss.expect}, but it was {miss.shown}{where}"
                yield Problem(message, source=scenario.source, line=miss.line)


def uncounted_misses(runs: Sequence[Run], judged: Run) -> Iterator[NamedWarning]:
    labelled = list(zip(runs, results.labels(runs), strict=True))
    if missing := [label for run, label in labelled if run.misses and run is not judged]:
        which = (
            f"the run with {missing[0]} misses" if len(missing) == 1 else f"{len(missing)} other runs miss"
        )
        counted = next(label for run, label in labelled if run is judged)
        yield ResultWarning.MISS_NOT_COUNTED.of(
            f"{which} an expectation, which does not count: the exit status follows the run with {counted}",
            "With --strict every run counts.",
        )


def empty_comparison(runs: Sequence[Run]) -> Iterator[NamedWarning]:
    """`runs` are of two configurations, under one set of rules or more."""
    both = " and ".join(dict.fromkeys(run.configuration for run in runs))
    if not (differing := results.differing_settings(runs)):
        yield ResultWarning.SAME_SETTINGS.of(
            f"the compared settings are the same once they are merged ({both})",
            "See that the drop-ins end in .conf, and that no flag overrides them.",
        )
    elif all(one.totals == other.totals for one in runs for other in runs if one.rules == other.rules):
        yield ResultWarning.SAME_RESULTS.of(
            f"{both} give the same totals, though they differ in {', '.join(differing)}", _NO_DIFFERENCE
        )


def idle_settings(sweep: Sweep) -> Iterator[NamedWarning]:
    for name in sweep.idle_settings():
        yield ResultWarning.SAME_RESULTS.of(
            f"every value of {name} gives the same totals, by {sweep.chosen.run.rules.title}", _NO_DIFFERENCE
        )
