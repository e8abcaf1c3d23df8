"""How near a recording lands: its first pass, played with the node's settings, beside what happened."""

from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.model.rules import Rules
from nodeagent.sim.scenario.model import Recording, Scenario
from nodeagent.sim.scenario.play import play
from nodeagent.sim.scenario.totals import TOTALS, totals_of


def landing(scenario: Scenario, recording: Recording, settings: Settings, rules: Rules) -> list[str]:
    """The lines of a table. Raises Refusal."""
    end = recording.at + recording.length
    once = replace(
        scenario,
        duration=end,
        pods=tuple(run for run in scenario.pods if run.start < end),
        files=tuple(files for files in scenario.files if files.start < end),
    )
    replayed = totals_of(play(once, settings, lambda share: None, rules=rules))
    rows = [("TOTAL", "HAPPENED", "REPLAYED")] + [
        (name, TOTALS[name].unit.show(real), TOTALS[name].unit.show(replayed[name]))
        for name, real in recording.happened.items()
    ]
    return [f"{name:<15}{real:<11}{played}" for name, real, played in rows]
