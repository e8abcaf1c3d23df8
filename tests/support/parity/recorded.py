"""Cases saved with what the kubelet made of them: tests/cases/parity/<name>.yaml. Replaying needs no kubelet.

Each holds a batch of one case, and the facts in which we once differed: those that the kubelet showed in
every play, and those that it showed in none. See facts.py.
"""

from typing import Any

import msgspec
import yaml
from msgspec import Struct

from tests.support.machine import ROOT
from tests.support.parity.case import Batch
from tests.support.parity.compare import in_the_words_of, testimony
from tests.support.parity.facts import fact, needs_samples
from tests.support.parity.history import NODE
from tests.support.parity.side import OURS
from tests.support.parity.twins import Twin

FOLDER = ROOT / "tests" / "cases" / "parity"
_PLAYS = 3  # a play that takes another course by chance says nothing


class Expectation(Struct, frozen=True, forbid_unknown_fields=True):
    path: str
    value: Any
    shown: bool  # by the kubelet: always, or never
    given: list[tuple[str, Any]]


class Recording(Struct, frozen=True, forbid_unknown_fields=True):
    batch: Batch
    expected: list[Expectation]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        """Keeps a container's script on one line."""
        return super().represent_scalar(tag, value, '"' if "\n" in value else style)


def save(name, batch, disagreements, folder=FOLDER):
    expected = [
        Expectation(one.fact.path, one.fact.value, one.is_kubelets, [(g.path, g.value) for g in one.given])
        for one in disagreements
    ]
    plain = msgspec.json.decode(msgspec.json.encode(Recording(batch, expected)))
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}.yaml"
    path.write_text(yaml.dump(plain, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=1000))
    return path


def load(folder=FOLDER):
    return {
        path.stem: msgspec.convert(yaml.safe_load(path.read_text()), Recording, str_keys=True)
        for path in sorted(folder.glob("*.yaml"))
    }


def replay(recordings, program=None):
    """Name -> what is amiss. Those with the same node share a lab."""
    labs = {}
    for name, recording in recordings.items():
        node = msgspec.json.encode([recording.batch.settings, recording.batch.happenings])
        cases = {case.name for case in recording.batch.cases}
        sharing = labs.setdefault(node, [])
        free = (lab for lab in sharing if not cases & {c.name for r in lab.values() for c in r.batch.cases})
        if (lab := next(free, None)) is None:
            sharing.append(lab := {})
        lab[name] = recording
    amiss = {}
    for lab in (lab for sharing in labs.values() for lab in sharing):
        cases = [case for recording in lab.values() for case in recording.batch.cases]
        sampled = any(needs_samples(one.path) for recording in lab.values() for one in recording.expected)
        batch = msgspec.structs.replace(next(iter(lab.values())).batch, cases=cases)
        ours = Twin(OURS, batch, program, sampled=sampled)
        is_about_the_node = any(not recording.batch.cases for recording in lab.values())
        ours.play_up_to({case.name: _PLAYS for case in cases} | {NODE: int(is_about_the_node)})
        for name, recording in lab.items():
            about = recording.batch.cases[0].name if recording.batch.cases else NODE
            amiss[name] = problems(recording.expected, ours.facts(about))
    return amiss


def problems(expected, plays):
    words = {fact(one.path, one.value) for one in expected if one.shown}
    plays = [in_the_words_of(words, facts) for facts in plays]
    found = []
    for one in expected:
        wanted = fact(one.path, one.value)
        said = testimony(wanted, [fact(*given) for given in one.given], plays)
        there = sorted({other.text for facts in plays for other in facts if other.path == one.path})
        # A passing state that is gone cannot have wrong details; but the case must have run its course.
        came = testimony(wanted, [fact(*given) for given in one.given if given[0].endswith("/course")], plays)
        if not (said if one.shown else came):
            found.append(f"{one.path}: no play came as far as {one.given}")
        elif (not one.shown) in said:
            how = "always" if one.shown else "never"
            found.append(f"{one.path}: the kubelet {how} shows {wanted.text}; we showed {', '.join(there)}")
    return found
