"""The events that the real kubelet gave, and how ours are held against them.

python -m tests.support.events.recorded [SCENE...]    records anew; "node" is the scenes of node.py
"""

import json
import re
import sys
from typing import NamedTuple

from tests.support.events import pods
from tests.support.events.node import play_node
from tests.support.events.play import has_reasons, play
from tests.support.machine import ROOT
from tests.support.parity.side import KUBELET, started

FOLDER = ROOT / "tests" / "cases" / "events"
# What differs from run to run, or from machine to machine.
_MASKS = {
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{64}\b": "<id>",
    r"10\.244\.\d+\.\d+": "<address>",
    r"in \S+s \(\S+s including waiting\)\. Image size: \d+": "<figures>",
    r"containerd-mount\d+": "containerd-mount<n>",
    r"(cpu|memory)(, requested: \d+), used: \d+, capacity: \d+": r"\1\2, used: <n>, capacity: <n>",
    r"(similar events\): .* )\d+": r"\1<n>",
}


class Seen(NamedTuple):
    type: str
    reason: str
    object: str  # all of involvedObject that is the same in every run
    message: str

    def is_met_by(self, other):
        return self[:3] == other[:3] and other.message.startswith(self.message.rstrip())


def seen(events):
    def one(event):
        about, message = event["involvedObject"], event["message"]
        for pattern, mask in _MASKS.items():
            message = re.sub(pattern, mask, message)
        parts = (about.get(key) for key in ("apiVersion", "kind", "namespace", "fieldPath"))
        return Seen(event["type"], event["reason"], " ".join(filter(None, parts)), message)

    return list(dict.fromkeys(map(one, events)))


def load(name):
    scenes = json.loads((FOLDER / f"{name}.json").read_text())
    return {scene: [Seen(*row) for row in rows] for scene, rows in scenes.items()}


def missing(recorded, events):
    ours = seen(events)
    return [each for each in recorded if not any(map(each.is_met_by, ours))]


def extra(recorded, events):
    """By kind: with other timing, a step or a probe can fail in other words."""
    return [each for each in seen(events) if each[:3] not in {known[:3] for known in recorded}]


def play_pods(side, names, is_over):
    pods.prepare(side)
    side.start(settings=pods.SETTINGS)
    side.cluster.wait_for_node()
    return play(side, {name: pods.SCENES[name] for name in names}, is_over)


def _save(name, scenes):
    def rows(events):
        return ",\n".join(f"    {json.dumps(event)}" for event in events)

    entries = (f'  "{scene}": [\n{rows(events)}\n  ]' for scene, events in sorted(scenes.items()))
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


def _record(names):
    def is_over(name, events):
        return has_reasons(events, pods.SCENES[name].last)

    if "node" in names:
        with started(KUBELET) as side:
            _save("node", {name: seen(events) for name, events in play_node(side).items()})
    if scenes := [name for name in names if name != "node"]:
        with started(KUBELET) as side:
            played = play_pods(side, scenes, is_over)
        ended = {name: seen(events) for name, events in played.items() if is_over(name, events)}
        _save("pods", {name: rows for name, rows in (load("pods") | ended).items() if name in pods.SCENES})
        assert ended.keys() == played.keys(), {name: seen(played[name]) for name in played.keys() - ended}


if __name__ == "__main__":
    _record(sys.argv[1:] or ["node", *pods.SCENES])
