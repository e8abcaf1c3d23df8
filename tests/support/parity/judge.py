"""Tells differences from timing, by playing again, on both sides, the cases in which the two disagreed."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.parity import differences
from tests.support.parity.case import PodCase
from tests.support.parity.compare import Disagreement, disagreements, kind_of
from tests.support.parity.history import NODE

# Plays on each side after each round -> how many of ours must have deviated for another round to be worth it.
ROUNDS = {1: 1, 3: 2, 6: 3, 16: 17}
_SIGNIFICANT = 0.005
_NODE_PLAYS = 3  # one more in each round, since each takes a whole batch; all must agree


class Finding(NamedTuple):
    case: PodCase | None  # None for the Node
    disagreement: Disagreement

    @property
    def name(self):
        return self.case.name if self.case else NODE

    @property
    def kind(self):
        return kind_of(self.disagreement.mismatch, self.case)


@dataclass
class Verdict:
    unlisted: list = field(default_factory=list)  # of Finding
    undecided: list = field(default_factory=list)  # the rounds were cut short
    listed: dict = field(default_factory=dict)  # an entry's ID -> the names of the cases that it was met in
    suspected: set = field(default_factory=set)  # the names of the cases with any other disagreement

    @property
    def noise(self):
        return self.suspected - {one.name for one in self.unlisted + self.undecided}


def judge(twins, names=None, most_plays=None, use_list=True, only=None, say=print):
    """`names` are those of the cases to play, and NODE; all, if there are none. `only` filters findings."""
    cases = {case.name: case for case in twins.batch.cases} | {NODE: None}
    verdict, suspects, played = Verdict(), [], {}
    wanted = dict.fromkeys(names or cases, 1)
    while wanted:
        if played:
            say(f"playing {len(wanted)} of them up to {max(wanted.values())} times")
        twins.play_up_to({name: ROUNDS[plays] if name == NODE else plays for name, plays in wanted.items()})
        is_first_round, played = not played, played | wanted
        found = [one for name in sorted(wanted) for one in _findings(twins, name, cases[name])]
        found = list(filter(only, found))
        found = _without_listed(found, twins, verdict.listed) if use_list else found
        verdict.unlisted += filter(_is_proven, found)
        verdict.suspected |= {one.name for one in found}
        known = {one.kind for one in verdict.unlisted}
        suspects = [one for one in suspects if one.name not in wanted]
        suspects += [one for one in found if _is_promising(one, played[one.name])]
        verdict.unlisted += [one for one in suspects if one.kind in known and not _is_proven(one)]
        suspects = [one for one in suspects if one.kind not in known]
        due = [one for one in suspects if played[one.name] < (most_plays or max(ROUNDS))]
        chosen = {one.name for one in due} if is_first_round else _one_case_for_each_kind(due)
        wanted = {name: min(plays for plays in ROUNDS if plays > played[name]) for name in chosen}
    verdict.undecided = suspects
    return verdict


def _findings(twins, name, case):
    return [Finding(case, one) for one in disagreements(twins.kubelet.facts(name), twins.ours.facts(name))]


def _without_listed(findings, twins, met):
    unlisted = []
    for one in findings:
        known = {"named": _named_containers(one)} if one.case else _shares(twins)
        if entry := differences.listed(one.disagreement.mismatch, _context(twins.batch, one), **known):
            met.setdefault(entry, set()).add(one.name)
        else:
            unlisted.append(one)
    return unlisted


def _context(batch, finding):
    """What an entry's `when` is searched in. "course" is where each step so far has ended, on both sides."""
    course = [one.value for one in finding.disagreement.given if one.path.endswith("/course")]
    return {
        "case": finding.case,
        "settings": batch.settings,
        "happenings": batch.happenings,
        "course": course,
    }


def _named_containers(finding):
    spec, words = finding.case.pod["spec"], re.split("[/{}+]", finding.disagreement.mismatch.path)
    return [one for one in (*spec.get("initContainers", ()), *spec["containers"]) if one["name"] in words]


def _shares(twins):
    ours, theirs = _burstable_shares(twins.ours), _burstable_shares(twins.kubelet)
    return {
        "shares": list(ours.values()),
        "outliving": sum(ours[name] for name in ours.keys() - theirs.keys()),
    }


def _burstable_shares(twin):
    """By case, of each pod that has a cgroup at the end of the first play."""
    firsts = {name: plays[0] for name, plays in twin.seen.items() if name != NODE}
    ends = {name: seen["inspected"].get(str(len(seen["steps"]) - 1), {}) for name, seen in firsts.items()}
    return {
        name: int(cgroup.get("cpu.shares") or cgroup["cpu.weight"])
        for name, end in ends.items()
        if (cgroup := end.get("cgroup")) and "/burstable/" in cgroup["path"]
    }


def _is_proven(finding):
    one = finding.disagreement
    if finding.case is None:
        return min(one.kubelet_plays, one.deviating) >= _NODE_PLAYS
    return one.chance <= _SIGNIFICANT


def _is_promising(finding, plays):
    needed = ROUNDS[plays]
    return finding.disagreement.deviating >= needed and (finding.case is not None or needed < _NODE_PLAYS)


def _one_case_for_each_kind(suspects):
    """Few cases, among which each kind of disagreement occurs. The others wait for what these show."""
    kinds = {}
    for one in sorted(suspects, key=lambda one: one.disagreement.chance):
        kinds.setdefault(one.name, set()).add(one.kind)
    chosen, left = set(), set().union(*kinds.values())
    while left:
        best = max(kinds, key=lambda name: len(kinds[name] & left))
        chosen.add(best)
        left -= kinds[best]
    return chosen
