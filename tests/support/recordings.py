"""A made-up node whose frames go into a history, for what a short real recording cannot show.

node = MadeUpNode()
node.pod("job", "ci:1", 10, 40, written=MIB)     it pulls an absent image. None: no start, or no end
node.remove("ci:1", 50)
node.other = lambda at: ...                      bytes that are neither images nor pods
node.recorded(600).keys, node.text(600)
"""

from dataclasses import dataclass

from nodeagent.images.reports import ImageReport
from nodeagent.model.times import rfc3339
from nodeagent.server.snapshot_answer import (
    Frame,
    FrameContainer,
    FrameImage,
    FramePod,
    FrameUse,
    PodFacts,
    SnapshotAnswer,
    Usage,
)
from nodeagent.sim.recording.history import NodeHistory
from nodeagent.sim.recording.scenario import recorded_scenario
from nodeagent.sim.recording.text import as_yaml
from nodeagent.sim.registry import digest_of
from tests.support.sim import DAY, GIB, MIB

DISK, BASE, OWN, COST, PULL_SECONDS = 20 * GIB, 200 * MIB, 100 * MIB, 3, 4
PAUSE = "r.example/pause:2"
NOW = 1_768_003_200


@dataclass
class _Pod:
    name: str
    image: str
    start: float
    running: float
    end: float
    written: object
    finished: float


class MadeUpNode:
    def __init__(self, *present, is_kubelets=False, tells_layers=True, **settings):
        self.is_kubelets, self.tells_layers, self.settings = is_kubelets, tells_layers, settings
        self.other = lambda at: 2 * GIB
        self._changes = [(-1e9, image, True) for image in present]
        self._pods = []

    def pod(self, name, image, start, end, written=0, finished=1e9):
        """`written` may be a function of the time. "app:1#2" is another image under the tag app:1."""
        running = start = -1000 if start is None else start
        if image not in self._present(start + PULL_SECONDS):
            self.pull(image, running := start + PULL_SECONDS)
        self._pods.append(_Pod(name, image, start, running, end or 1e9, written, finished))

    def pull(self, image, at):
        self._changes.append((at, image, True))

    def remove(self, image, at):
        self._changes.append((at, image, False))

    def _present(self, at):
        latest = {image: is_there for moment, image, is_there in sorted(self._changes) if moment <= at}
        return [image for image, is_there in latest.items() if is_there]

    def frame(self, at):
        images = self._present(at)
        pods = tuple(_frame_pod(pod, at) for pod in self._pods if pod.start <= at < pod.end)
        used = self.other(at) + COST * (BASE * bool(images) + OWN * len(images))
        disk = Usage(DISK, int(used) + sum(pod.use.written_bytes for pod in pods if pod.use))
        listed = tuple(
            FrameImage(_id(each), (f"r.example/{each.split('#')[0]}",), BASE + OWN) for each in images
        )
        return Frame(self.is_kubelets, disk, disk, listed, pods, GIB)

    def history(self, seconds, away=range(0)):
        disk, memory = self.frame(0).node_disk, Usage(8 * GIB, GIB)
        came = {image: max(moment, -DAY) for moment, image, _ in sorted(self._changes) if moment <= 0}
        when = rfc3339(NOW)
        images = tuple(
            ImageReport(_id(each), (), 0, rfc3339(NOW + came[each]), when, False, "Unused", "", None, None)
            for each in self._present(0)
        )
        node = when, "n1", self.settings, "single", disk, disk, memory, 2, PAUSE, 0, images, ()
        history = NodeHistory(SnapshotAnswer(*node))
        for at in range(seconds + 1):
            if at not in away:
                history.add(at, self.frame(at))
        if self.tells_layers:
            history.layers = {image: {"base": BASE, image: OWN} for image in history.images}
        return history

    def recorded(self, seconds, away=range(0)):
        return recorded_scenario(self.history(seconds, away))

    def text(self, seconds, **changes):
        return as_yaml(self.recorded(seconds).keys | changes)


def _id(image):
    return f"sha256:{digest_of(image)}"


def _frame_pod(pod, at):
    facts, is_made = PodFacts("default", pod.name, (), 0, 0, False), at >= pod.running
    written = int(pod.written(at) if callable(pod.written) else pod.written)
    containers = (FrameContainer(_id(pod.image), at - pod.running),) * is_made
    use = FrameUse(50 * MIB, written, 0) if is_made else None
    return FramePod(f"{pod.name}@{pod.start}", facts, at - pod.start, at < pod.finished, containers, use)
