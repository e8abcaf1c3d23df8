"""No code reads a sentence that we wrote, so with all of them garbled it decides and explains the same."""

import asyncio
import string

import pytest

from nodeagent.journal import Journal
from nodeagent.model.causes import Cause
from nodeagent.pods.lifecycle.steps import Routine
from nodeagent.sim.clock import run_simulated
from nodeagent.sim.scenario.report import render_report
from tests.support import mishaps
from tests.support.scenarios import played, read
from tests.support.sim import World

LEGIBLE = string.ascii_letters + ' :"()'
GARBLING = str.maketrans(LEGIBLE, LEGIBLE[1:] + LEGIBLE[0])
# These quote messages, or leave out those that have been quoted.
QUOTED = ("Warnings", "Node now", "Earlier")


def scramble(monkeypatch):
    def kinds(base):
        return [base, *(kind for each in base.__subclasses__() for kind in kinds(each))]

    def garbled(render):
        return lambda cause: render(cause).translate(GARBLING)

    def record(journal, kind, subject, reason, what, plainly=Journal._record):
        plainly(journal, kind, subject, reason, what.translate(GARBLING) if isinstance(what, str) else what)

    for kind in (*kinds(Cause), Routine):
        if "__str__" in vars(kind):
            monkeypatch.setattr(kind, "__str__", garbled(kind.__str__))
    monkeypatch.setattr(Journal, "_record", record)


def life(mishap, folder):
    """What `why` says and what becomes of the pod, across a restart; and apart from that, the messages."""

    async def live():
        node, seen = await mishaps.mishap_node(World(), folder), []
        await mishap(node)
        messages = [event.message for event in node.core.journal.events()]
        for _ in range(2):
            answer, status = await node.why("web"), node.status("web")
            evidence = [each for each in answer.evidence if each.label not in QUOTED]
            runs = [each.restart_count for each in status.container_statuses]
            seen.append((answer.cause, evidence, answer.next, status.phase, status.reason, runs))
            await node.restart()
            await asyncio.sleep(90)
        await node.stop()
        return seen, messages

    return run_simulated(live())


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (mishaps.evicted, "Evicted"),
        (mishaps.preempted, "Preempting"),
        (mishaps.refused_under_pressure, "Refused"),
        (mishaps.killed_by_liveness_probe, "ProbeFailed"),
        (mishaps.killed_by_hook, "HookFailed"),
        (mishaps.not_ready, "NotReady"),
        (mishaps.being_stopped_for_its_image, "Stopped"),
        (mishaps.pull_refused, "PullFailed"),
        (mishaps.image_absent, "ImageMissing"),
    ],
)
def test_a_pod_fares_and_is_explained_the_same(monkeypatch, tmp_path, mishap, cause):
    plain, messages = life(mishap, tmp_path)
    scramble(monkeypatch)
    scrambled, garbled = life(mishap, tmp_path)
    assert plain[0][0] == cause and not set(messages) & set(garbled)
    assert scrambled == plain


SCENARIO = """
    duration: 6h
    node: {disk: 10Gi}
    settings: {imageMaximumGCAge: 1h}
    images: [{name: app, size: 100Mi}, {name: old, size: 1Mi, idle: 1d}, {name: job, size: 1Mi}]
    files: [{size: 20Gi, at: 4h, for: 30m}]
    pods:
      - {name: leak, image: app, memoryGrowth: 500Mi/h, limits: {memory: 1Gi}}
      - {name: flaky, image: app, crashAfter: 3h}
      - {name: job, image: job, at: 220m, for: 10m}
      - {name: late, image: app, at: 250m}
"""


def test_a_scenario_is_counted_and_drawn_the_same(monkeypatch):
    def play():
        run = played(SCENARIO)
        page = render_report(read(SCENARIO), [run])
        return run.totals, page.count('class="eviction"'), page.count('class="pressure"')

    plain = totals, triangles, bands = play()
    scramble(monkeypatch)
    assert play() == plain
    assert all(totals[name] for name in ("oomKills", "crashes", "evictions", "refusals", "removalsForAge"))
    assert triangles and bands and totals["removals"] > totals["removalsForAge"]
