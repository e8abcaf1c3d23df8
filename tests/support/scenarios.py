"""Scenarios for tests.

run = played("duration: 1d ...", "--max-pods=1")     its .totals, .checks and .outcome
said(run, "Pulled")                                  the messages of the timeline with those reasons
losses(text), losses(text, OURS)                     removals and evictions, by the kubelet's rules or ours
"""

import textwrap

from nodeagent.cli.simulate import NO_SERVER
from nodeagent.config.load import load
from nodeagent.model.rules import RULES
from nodeagent.sim.scenario.play import play
from nodeagent.sim.scenario.read import read_scenario
from nodeagent.sim.scenario.results import Run
from tests.support.parity.scenarios import results

OURS, KUBELET = RULES["nodeagent"], RULES["kubelet"]


def read(text):
    return read_scenario(textwrap.dedent(text).removeprefix("\n").encode(), "s.yaml")


def played(text, *flags):
    scenario = read(text)
    config = load([*flags, *NO_SERVER], scenario.settings)
    return Run.of("test", config, scenario, play(scenario, config.settings, lambda share: None))


def entries(run, *reasons):
    return [entry for entry in run.outcome.timeline if entry.reason in reasons]


def said(run, *reasons):
    return [entry.message for entry in entries(run, *reasons)]


def outcome_of(text, rules=KUBELET):
    return results.played(read(text), rules)


def losses(text, rules=KUBELET):
    found = results.result_of(outcome_of(text, rules)).losses
    return [(loss.at, loss.name.removeprefix("r.example/")) for loss in found]
