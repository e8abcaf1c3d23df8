"""Compares the plays of one case on the two sides, and weighs each disagreement against chance.

The kubelet's plays judge each other first: a fact that it has in one and lacks in another is timing, and is
free. Where they all agree, each play of ours that does not is evidence of a difference.
"""

import math
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.support.parity.case import Mismatch
from tests.support.parity.facts import LATER, NONE_DROPPED, Claim, Fact, Facts, fact

_SEQUENCES = re.compile(r"^statuses/[^/]+/(passing|order|together)/")


class Disagreement(NamedTuple):
    mismatch: Mismatch
    fact: Fact
    given: tuple[Fact, ...]
    is_kubelets: bool  # it always shows this; otherwise never
    kubelet_plays: int  # those that say anything about it
    our_plays: int
    deviating: int

    @property
    def chance(self):
        """That all deviations fall on our side, if both agents were the same (Fisher's exact test)."""
        everyone = self.kubelet_plays + self.our_plays
        return math.comb(self.our_plays, self.deviating) / math.comb(everyone, self.deviating)


def disagreements(kubelets, ours):
    """Both are lists of Facts, one for each play."""
    known = {one for facts in kubelets for one in facts}
    ours = [in_the_words_of(known, facts) for facts in ours]
    claims = {}
    for facts in (*kubelets, *ours):
        for one, claim in facts.items():
            if claim.is_news:
                claims.setdefault(one, claim)
    found = {}
    for one, claim in claims.items():
        expected, got = testimony(one, claim.given, kubelets), testimony(one, claim.given, ours)
        if len(set(expected)) == 1 and (deviating := got.count(not expected[0])):
            mismatch = _mismatch(one, expected[0], kubelets, ours)
            new = Disagreement(mismatch, one, claim.given, expected[0], len(expected), len(got), deviating)
            key = mismatch.path, repr(mismatch.kubelet), repr(mismatch.nodeagent)
            found[key] = min(found.get(key, new), new, key=lambda some: (some.chance, not some.is_kubelets))
    return list(found.values())


def testimony(one, given, plays):
    """Whether each play has the fact, leaving out those that cannot say."""
    if_there = [needed for needed in given if needed not in NONE_DROPPED.values()]
    able = (facts for facts in plays if all(each in facts for each in (if_there if one in facts else given)))
    return [one in facts for facts in able]


def in_the_words_of(known, facts):
    """Cuts each message of ours to the kubelet's that it begins with.

    An event may go on to explain. In a status, that is a fact of its own, at ".../message/added".
    """
    openings = defaultdict(list)
    for one in known:
        if one.path.endswith("/message") and isinstance(one.value, str):
            openings[one.path].append(one.value)
    reworded = Facts()
    for one, claim in facts.items():
        said = one.value if one.path in openings else None
        fitting = [words for words in openings.get(one.path, ()) if said and said.startswith(words)]
        opening = max(fitting, key=len, default=said)
        if opening == said:
            reworded[one] = claim
            continue
        reworded.add(one.path, opening, *claim)
        if not one.path.startswith("events/"):
            reworded[fact(f"{one.path}/added", said.removeprefix(opening))] = Claim(*claim)
    return reworded


def _mismatch(one, is_kubelets, kubelets, ours):
    having, lacking = (kubelets, ours) if is_kubelets else (ours, kubelets)
    instead = None
    if not _SEQUENCES.match(one.path):
        holder = next(facts for facts in having if one in facts)
        others = Counter(
            other
            for facts in lacking
            if one not in facts
            for other in facts
            if other.path == one.path and other not in holder
        )
        instead = others.most_common(1)[0][0].value if others else None
    value = "absent" if one.value is None and instead is None else one.value
    if one.path.startswith("events/") and value is True:
        # Its words, so that an entry of the list can be narrow.
        value = next(other.value for other in holder if other.path == f"{one.path}/message")
    return Mismatch(one.path.removeprefix(LATER), *((value, instead) if is_kubelets else (instead, value)))


def kind_of(mismatch, case):
    """The same for mismatches that seem to be one difference, in whichever case and step."""
    spec = case.pod["spec"] if case else {}
    named = [thing for sort in ("initContainers", "containers", "volumes") for thing in spec.get(sort, [])]
    named += [one.arguments["container"] for one in (case.happenings if case else ()) if one.kind == "debug"]
    path = re.sub(r"^statuses/\d+-", "statuses/", mismatch.path)
    for name in [thing["name"] for thing in named] + ([case.name] if case else []):
        path = re.sub(rf"(?<=[/{{]){re.escape(name)}(?=[/}}]|$)", "*", path)
    if _SEQUENCES.match(mismatch.path):
        side = "only the kubelet" if mismatch.nodeagent is None else "only nodeagent"
        value = mismatch.kubelet if mismatch.nodeagent is None else mismatch.nodeagent
        return f"{path}: {side} shows {re.sub(r':[1-9][0-9]*', ':N', fact('', value).text)}"
    return re.sub(r"^statuses/[a-z_]+/(?=settled|while)", "statuses/*/", path)
