"""Plays a Batch on one side, all of its cases at once, and returns what was seen as plain JSON.

    {case name: {"steps": [...], "pods": [...], "events": [...], "inspected": {...}}, NODE: {...}}

`pods` and `events` are every version that the API server had. Each step says how many of them there were at
its end. `inspected` maps the number of a step to what inspect_node found after it.
"""

import re
from concurrent.futures import ThreadPoolExecutor

import msgspec

from nodeagent.lab import images
from nodeagent.testing import wait_until
from tests.support.parity import inspect_node, steering
from tests.support.parity.case_play import CasePlay
from tests.support.parity.generate import stage
from tests.support.parity.happenings import TO_THE_NODE
from tests.support.parity.history import NODE, History
from tests.support.parity.side import started
from tests.support.parity.throttle import Throttle

# Defaults. The first keeps cases from failing each other's pulls; the rest save time.
SETTINGS = {"registryPullQPS": 0, "syncFrequency": "10s", "volumeStatsAggPeriod": "10s"}


def play(agent, batch, program=None, sampled=True):
    """`program` replaces the agent's command. `sampled` adds the routes that give figures, which is slow."""
    lab = started(agent, api_server_flags=stage.API_SERVER_FLAGS, **stage.LAB_OPTIONS)
    with lab as side, ThreadPoolExecutor(len(batch.cases) + 1) as threads:
        side.program = program or side.program
        placeholders = _provide_images(side.lab, batch) | {side.lab.folder.name: "<lab>"}
        stage.prepare(side, batch.cases)
        history = History(side.cluster)
        side.start(settings=SETTINGS | batch.settings)
        first_node = side.cluster.wait_for_node(timeout=120)
        stage.start_driver(side, batch.cases)
        throttle = Throttle()
        plays = [CasePlay(side, history, throttle, case) for case in batch.cases]
        inspected = {case.name: {} for case in batch.cases}

        def each(action):
            list(threads.map(action, plays))
            assert side.process.poll() is None, f"{agent} exited:\n{side.log[-4000:]}"

        each(CasePlay.create)
        _inspect(side, plays, inspected, sampled=False)
        done = 0
        for index, happening in sorted(batch.happenings.items()):
            each(_happenings(done, index))
            _to_the_node(side, plays, happening)
            each(CasePlay.settle)
            done = index
        each(_happenings(done, None))
        _inspect(side, plays, inspected, sampled)
        history.require_complete()
        seen = {one.case.name: _seen(one, inspected[one.case.name]) for one in plays}
        node = {
            "first": first_node,
            "last": side.cluster.wait_for_node(),
            "events": list(history.events[NODE]),
        }
        seen[NODE] = node | {"inspected": inspect_node.observe_node(side, sampled)}
        text = msgspec.json.encode(seen).decode()
    return msgspec.json.decode(re.sub("|".join(placeholders), lambda found: placeholders[found[0]], text))


def _happenings(first, end):
    return lambda one: [one.happen(happening) for happening in one.case.happenings[first:end]]


def _provide_images(lab, batch):
    """Returns placeholders for the digests of the cases' own images, which follow from their names."""
    text, placeholders = msgspec.json.encode(batch.cases).decode(), {}
    for name, user in steering.LOCAL_IMAGES.items():
        if name != steering.BUSYBOX:
            lab.add_image(name, user=user)
    registry = lab.start_registry()
    for case in batch.cases:
        for tag in sorted(set(re.findall(rf'"{re.escape(steering.pulled(case.name, ""))}([\w.-]+)"', text))):
            image = registry.push(f"{case.name}:{tag}")
            placeholders[image.id] = f"sha256:<the ID of tag {tag}>"
            placeholders[images.digest(image.manifest)] = f"sha256:<the digest of tag {tag}>"
    return placeholders


def _to_the_node(side, plays, happening):
    for one in plays:
        one.await_node(happening)
    TO_THE_NODE[happening.kind](side, **happening.arguments)
    running = {one.uid for one in plays if one.pod and one.pod["status"]["phase"] == "Running"}

    def is_back():
        answer = side.get("/runningpods/")
        return answer.status == 200 and running <= {pod["metadata"]["uid"] for pod in _known(side)}

    wait_until(is_back, f"{side.agent} to tend its pods again", timeout=120)
    side.cluster.wait_for_node(timeout=120)


def _known(side):
    return side.get("/pods").json()["items"] or []


def _inspect(side, plays, inspected, sampled):
    pods = {one.case.name: one.versions[-1] for one in plays if one.versions and one.versions[-1]}
    gone = {one.case.name: one.versions[-2] for one in plays if one.versions and not one.versions[-1]}
    found = inspect_node.observe(side, pods, sampled) if pods else {}
    found |= inspect_node.observe_gone(side, gone) if gone else {}
    for one in plays:
        if one.case.name in found:
            inspected[one.case.name][len(one.steps) - 1] = found[one.case.name]


def _seen(one, inspected):
    pods, events = list(one.versions), list(one.events)
    one.steps[-1] |= {"pods": len(pods), "events": len(events)}
    return {"steps": one.steps, "pods": pods, "events": events, "inspected": inspected}
