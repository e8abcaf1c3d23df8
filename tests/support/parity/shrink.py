"""Makes a case smaller for as long as it shows the same kind of mismatch.

A lab costs far more than a pod. So one batch tries every removal by itself, and the next tries those that did
no harm together.
"""

import itertools

import msgspec

from tests.support.parity.case import Batch, PodCase
from tests.support.parity.compare import disagreements, kind_of
from tests.support.parity.pod_view import SORTS

_MOST_CANDIDATES = 90
_KEPT = ("name", "image", "command", "args", "apiVersion", "kind", "metadata")


def shrink(batch, case, kind, twins_of, say=print):
    """Returns a batch of the one smaller case. `twins_of(batch)` gives the Twins that play a batch."""

    def showing(around, candidates):
        """For each, whether it shows the mismatch."""
        named = [_renamed(one, f"{case.name}-{number}") for number, one in enumerate(candidates)]
        twins = twins_of(msgspec.structs.replace(around, cases=named))
        twins.play_up_to({one.name: 1 for one in named})
        found = (disagreements(twins.kubelet.facts(one.name), twins.ours.facts(one.name)) for one in named)
        return [
            any(kind_of(each.mismatch, one) == kind for each in some)
            for one, some in zip(named, found, strict=True)
        ]

    for simpler in _simpler_nodes(batch):
        if any(showing(simpler, [case, case])):
            batch = simpler
            break
    for depth in (3, 5):
        places = list(itertools.islice(_places(case, depth), _MOST_CANDIDATES))
        say(f"  trying {len(places)} removals")
        shown = showing(batch, [without(case, [place]) for place in places])
        harmless = list(itertools.compress(places, shown))
        # Two removals that are harmless alone may not be so together.
        choices = [harmless, *([*harmless[:i], *harmless[i + 1 :]] for i in range(min(len(harmless), 12)))]
        choices += [
            harmless[: len(harmless) >> halvings] for halvings in range(1, len(harmless).bit_length())
        ]
        smaller = [without(case, choice) for choice in choices if choice]
        if smaller:
            case = min(itertools.compress(smaller, showing(batch, smaller)), key=_size, default=case)
    return msgspec.structs.replace(batch, cases=[case])


def _simpler_nodes(batch):
    choices = [({}, {}), ({}, batch.happenings), (batch.settings, {})]
    for number, (settings, happenings) in enumerate(choices):
        if (settings, happenings) not in [*choices[:number], (batch.settings, batch.happenings)]:
            yield Batch(batch.seed, settings, [], happenings)


def _places(case, depth):
    """The paths of what can be left out, the largest parts first."""
    yield from (("happenings", index) for index in range(len(case.happenings)))
    yield from (("objects", index) for index in range(len(case.objects)))
    level = [(("pod", part), case.pod[part]) for part in ("metadata", "spec")]
    for _ in range(depth):
        level = [((*path, key), child) for path, parent in level for key, child in _children(parent)]
        level = [(path, child) for path, child in level if path[-1] not in _KEPT]
        yield from (path for path, _ in level if path != ("pod", "spec", "containers"))


def _children(value):
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def without(case, places):
    def pruned(value, path):
        if not isinstance(value, dict | list):
            return value
        kept = {key: pruned(one, (*path, key)) for key, one in _children(value) if (*path, key) not in places}
        return kept if isinstance(value, dict) else list(kept.values())

    smaller = pruned(msgspec.json.decode(msgspec.json.encode(case)), ())
    spec = smaller["pod"]["spec"]
    volumes = {volume["name"] for volume in spec.get("volumes", [])}
    for container in (one for sort in SORTS for one in spec.get(sort, []) if "volumeMounts" in one):
        container["volumeMounts"] = [mount for mount in container["volumeMounts"] if mount["name"] in volumes]
    return msgspec.convert(smaller, PodCase)


def _renamed(case, name):
    text = msgspec.json.encode(case).replace(case.name.encode(), name.encode())
    return msgspec.json.decode(text, type=PodCase)


def _size(case):
    return len(msgspec.json.encode(case))
