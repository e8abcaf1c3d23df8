"""The removals and evictions of a scenario: as predicted, as recorded, and whether the two agree."""

import hashlib

import msgspec
import yaml

from nodeagent.config.load import load
from nodeagent.model.image_reference import repository_of
from nodeagent.sim.scenario.play import play
from nodeagent.sim.scenario.read import load_scenario
from tests.support.machine import ROOT

CASES = ROOT / "tests/cases/scenarios"
LEEWAY = 15  # seconds. The kubelet's readings drift, so one may come up to a period sooner or later
_NO_SERVER = ("--authentication-token-webhook=false", "--authorization-mode=AlwaysAllow")


class Loss(msgspec.Struct, frozen=True):
    at: int
    what: str  # "removed" or "evicted"
    name: str

    def __str__(self):
        return f"{self.what} {self.name} at {self.at} s"


class Result(msgspec.Struct, frozen=True, rename="camel"):
    losses: list[Loss]
    removals_for_age: int

    def __str__(self):
        return f"{', '.join(map(str, self.losses)) or 'nothing'} ({self.removals_for_age} for age)"

    @property
    def order(self):
        """The kubelet takes images of equal age in no fixed order, so those are tags of one repository."""
        return [(loss.what, repository_of(loss.name)) for loss in self.losses]

    def agrees_with(self, other):
        if (self.order, self.removals_for_age) != (other.order, other.removals_for_age):
            return False
        return all(abs(a.at - b.at) <= LEEWAY for a, b in zip(self.losses, other.losses, strict=True))


class Record(msgspec.Struct, frozen=True):
    kubelet: str  # its version
    scenario: str  # see `fingerprint`
    result: Result


def names():
    return sorted(path.stem for path in CASES.glob("*.yaml"))


def scenario_named(name):
    return load_scenario(str(CASES / f"{name}.yaml"))


def fingerprint(name):
    values = yaml.safe_load((CASES / f"{name}.yaml").read_text()) | {"description": ""}
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:12]


def predicted(name, rules):
    return result_of(played(scenario_named(name), rules))


def played(scenario, rules):
    return play(scenario, load(_NO_SERVER, scenario.settings).settings, lambda share: None, rules)


def result_of(outcome):
    evictions = [entry for entry, _ in outcome.evictions]
    losses = [
        Loss(round(entry.at_seconds), "evicted" if entry in evictions else "removed", entry.subject.name)
        for entry in outcome.timeline
        if entry.reason == "ImageRemoved" or entry in evictions
    ]
    return Result(losses, sum(tally.amount for tally in outcome.tallies if tally.total == "removalsForAge"))


def recorded(name):
    return msgspec.convert(yaml.safe_load(_record_path(name).read_text()), Record)


def record(name, version, result):
    values = msgspec.to_builtins(Record(version, fingerprint(name), result))
    _record_path(name).parent.mkdir(exist_ok=True)
    _record_path(name).write_text(yaml.safe_dump(values, sort_keys=False, default_flow_style=None))


def _record_path(name):
    return CASES / "kubelet" / f"{name}.yaml"
