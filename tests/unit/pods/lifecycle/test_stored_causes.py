"""The first release stored messages without causes. It must understand our records, and we its."""

import asyncio
import json
import zlib

import msgspec
import pytest

from nodeagent.model import causes
from nodeagent.pods.lifecycle.record import StoredFailure, StoredHealth
from nodeagent.pods.lifecycle.state import Health, PodFailure
from tests.support import mishaps
from tests.support.asking import told
from tests.support.sim import simulated

HARD = causes.ThresholdCrossed("nodefs.available", "hard", "10%", "/mnt/my (old) disk")
SOFT = causes.ThresholdCrossed("memory.available", "soft", "1.5Gi")
# The messages are as that release wrote them.
STOPS = {
    "it failed its liveness probe: dial: refused": causes.ProbeFailed("dial: refused", "Liveness"),
    "it failed its startup probe: no": causes.ProbeFailed("no", "Startup"),
    "its postStart hook failed: a: b\nc": causes.PostStartFailed("a: b\nc"),
    "its image has changed": causes.ImageChanged(),
    "its resizePolicy asks for a restart": causes.ResizeNeedsRestart(),
    "the runtime does not know its state": causes.StateUnknown(),
    "the pod has no sandbox": causes.SandboxUnusable("missing"),
    "the pod's sandbox has stopped": causes.SandboxUnusable("stopped"),
    "the pod has more than one sandbox": causes.SandboxUnusable("doubled"),
    "the pod's sandbox has no address": causes.SandboxUnusable("unaddressed"),
    "edited by hand": causes.OtherStop("edited by hand"),
}
FAILURES = {
    "The node was low on resource: ephemeral-storage. nodefs.available on /mnt/my (old) disk fell below the"
    " hard threshold of 10% (5.0 GiB available, 10.0 GiB needed). This pod has priority 0. No other.": (
        causes.PressureEviction(
            "ephemeral-storage",
            HARD,
            "5.0 GiB available, 10.0 GiB needed",
            "This pod has priority 0. No other.",
        )
    ),
    "The node was low on resource: memory. memory.available fell below the soft threshold of 1.5Gi (1 B"
    " available). This pod has priority 7.": (
        causes.PressureEviction("memory", SOFT, "1 B available", "This pod has priority 7.")
    ),
    "Usage of EmptyDir volume exceeds": causes.StorageLimitEviction("Usage of EmptyDir volume exceeds"),
    "Preempted in order to admit critical pod": causes.Preempted(),
    "Pod was active on the node longer than the specified deadline": causes.DeadlineExceeded(),
    "The pod's sandbox died, and restartPolicy Never forbids starting over": causes.SandboxLost(),
    "Pod was rejected: no device": causes.Rejected("UnexpectedAdmissionError", "no device"),
    "edited by hand": causes.OtherFailure("Broken", "edited by hand"),
}
UNKNOWN = pytest.mark.parametrize("stored_cause", [None, {"type": "OfALaterRelease"}])


@UNKNOWN
@pytest.mark.parametrize(("message", "cause"), STOPS.items())
def test_a_stop_is_understood_from_its_message_or_its_cause(message, cause, stored_cause):
    assert StoredHealth(failure=message, cause=stored_cause).opened().failure == cause
    ours = StoredHealth.of(Health(failure=cause))
    assert ours.failure == message, "that release decides on a restart by these words"
    assert StoredHealth(failure="reworded", cause=ours.cause).opened().failure == cause


@UNKNOWN
@pytest.mark.parametrize(("message", "cause"), FAILURES.items())
def test_a_failure_is_understood_from_its_message_or_its_cause(message, cause, stored_cause):
    failure = PodFailure(cause, 1, isinstance(cause, causes.PressureEviction | causes.Preempted))
    assert StoredFailure(cause.reason, message, 1, failure.disruption, stored_cause).opened() == failure
    ours = StoredFailure.of(failure)
    assert ours.message == message
    assert StoredFailure("Reworded", "reworded", 1, failure.disruption, ours.cause).opened() == failure


def test_the_stored_form_of_causes():
    probe = {"type": "ProbeFailed", "output": "no", "probe": "Startup"}
    assert StoredHealth(failure="-", cause=probe).opened().failure == causes.ProbeFailed("no", "Startup")
    threshold = {"type": "ThresholdCrossed", "signal": SOFT.signal, "kind": "soft", "threshold": "1.5Gi"}
    eviction = {"type": "PressureEviction", "resource": "memory", "threshold": threshold}
    opened = StoredFailure("-", "-", cause=eviction | {"figures": "a", "choice": "b"}).opened()
    assert opened.cause == causes.PressureEviction("memory", SOFT, "a", "b")


async def upgrade(node):
    """Start again on the record as that release would have left it."""
    path = node.paths("web").record
    await node.stop()
    data = json.loads(node.world.files.read(path))["data"]
    parts = [*data.get("health", {}).values(), data.get("verdict", {})]
    dropped = [part.pop("cause") for part in parts if "cause" in part]
    assert dropped
    if dropped[-1]["type"] == "PressureEviction":  # its message had none of the kubelet's figures
        eviction = msgspec.convert(dropped[-1], causes.PressureEviction)
        data["verdict"]["message"] = f"{eviction.shortage} {eviction.choice}"
    text = json.dumps(data).encode()
    node.world.files.put(path, b'{"version":1,"data":%s,"crc32":%d}' % (text, zlib.crc32(text)))
    await node.start()
    await asyncio.sleep(5)


@pytest.mark.parametrize(
    ("mishap", "cause", "words"),
    [
        (mishaps.evicted, "Evicted", "Threshold now: evictionHard.nodefs.available is 12%"),
        (mishaps.evicted, "Evicted", "Why this pod: This pod has priority 0"),
        (mishaps.over_its_limit, "Evicted", '"scratch" exceeds the limit "1Mi". It holds 2.0 MiB'),
        (mishaps.preempted, "Preempting", "Preempted in order to admit critical pod."),
        (mishaps.killed_by_liveness_probe, "ProbeFailed", "Probe said: command ['check'] exited with 1"),
        (mishaps.killed_by_startup_probe, "ProbeFailed", "it failed its startup probe"),
        (mishaps.killed_by_hook, "HookFailed", "Hook said: command ['check'] exited with 1"),
        (mishaps.being_stopped_for_its_image, "Stopped", "is being stopped because its image has changed"),
    ],
)
@simulated
async def test_after_an_upgrade_nothing_runs_again_and_why_still_knows(world, tmp_path, mishap, cause, words):
    node = await mishaps.mishap_node(world, tmp_path)
    await mishap(node)
    await asyncio.sleep(10)
    before, starts = await node.why("web"), node.runtime.faults.calls["start_container"]
    await upgrade(node)
    answer = await node.why("web")
    assert (answer.cause, answer.summary) == (cause, before.summary)
    assert words in told(answer)
    assert node.runtime.faults.calls["start_container"] == starts > 0
    assert node.messages("StateDamaged") == []


@simulated
async def test_a_run_stopped_for_its_image_before_an_upgrade_is_replaced_after_it(world, tmp_path):
    node = await mishaps.mishap_node(world, tmp_path)
    await mishaps.being_stopped_for_its_image(node)
    await node.stop()
    await node.runtime.stop_container(node.process("web").id, 0)
    await upgrade(node)
    assert (node.status("web").phase, node.container("web").restart_count) == ("Running", 1)
    assert "was stopped because its image has changed" in (await node.why("web")).summary
