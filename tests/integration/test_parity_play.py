"""Each happening must have its effect: one that failed on both sides would pass for agreement."""

import json

import pytest

from tests.support.parity import facts, pod_view, steering
from tests.support.parity.case import Batch, Happening, PodCase
from tests.support.parity.happenings import TO_A_POD, debug_container
from tests.support.parity.play import play
from tests.support.parity.side import OURS

_PROBED = {"readinessProbe": steering.http_probe("readiness", 8080, periodSeconds=1, timeoutSeconds=9)}
_SIZED = {"resources": {"requests": {"memory": "20Mi"}, "limits": {"memory": "99Mi"}}}
_LIMITED = {"emptyDir": {"sizeLimit": "1Mi"}}
_MAP = {"kind": "ConfigMap", "metadata": {"name": "map"}, "data": {"key": "before"}}


def case(kind, arguments, container=None, volume=None):
    main = {"name": "main", "image": steering.BUSYBOX, "command": steering.command(port=8080)}
    main |= {"volumeMounts": [{"name": "data", "mountPath": "/data"}]} | (container or {})
    spec = {"containers": [main], "volumes": [{"name": "data"} | (volume or {"emptyDir": {}})]}
    pod = {"metadata": {"name": "web"}, "spec": spec}
    return PodCase(kind.replace("_", "-") + "-case", pod, [_MAP], [Happening(kind, arguments)])


MAIN = {"container": "main"}
CASES = [
    case("exit", MAIN | {"code": 42}),
    case("probe", MAIN | {"probe": "readiness", "passes": False}, _PROBED),
    case("image", MAIN | {"image": steering.pulled("image-case")}),
    case("resize", MAIN | {"resources": {"limits": {"memory": "120Mi"}}}, _SIZED),
    case("patch", {"patch": {"spec": {"activeDeadlineSeconds": 1}}}),
    case(
        "edit",
        {"resource": "configmaps", "name": "map", "data": {"key": "edited"}},
        None,
        {"configMap": {"name": "map"}},
    ),
    case("evict", {}),
    case("overfill", MAIN | {"path": "/data/filler", "bytes": 2 << 20}, None, _LIMITED),
    case("delete", {"grace": 0}),
    case("kill_sandbox", {}),
    case("debug", {"container": debug_container(target="main")}),
]
# Kind -> a field where the step ended, and its value.
EFFECTS = {
    "exit": ("containers/main/lastState", "terminated:Error:42"),
    "probe": ("conditions/Ready", "False"),
    "image": ("containers/main/image", steering.pulled("image-case")),
    "resize": ("containers/main/resources", {"requests": {"memory": "20Mi"}, "limits": {"memory": "120Mi"}}),
    "patch": ("reason", "DeadlineExceeded"),
    "edit": ("containers/main/restartCount", 0),
    "evict": ("exists", False),
    "overfill": ("reason", "Evicted"),
    "delete": ("exists", False),
    "kill_sandbox": ("containers/main/restartCount", 1),
    "debug": ("containers/debugger/state", "running"),
}


@pytest.fixture(scope="module")
def seen():
    restarts = {1: Happening("restart_agent"), 2: Happening("restart_runtime")}
    return play(OURS, Batch(0, {}, CASES, restarts), sampled=False)


@pytest.mark.parametrize("kind", TO_A_POD)
def test_a_happening_has_had_its_effect_when_its_step_ends(seen, kind):
    found, (field, value) = facts.of_case(seen[kind.replace("_", "-") + "-case"]), EFFECTS[kind]
    assert facts.fact(f"statuses/1-{kind}/outcome", "settled") in found
    assert facts.fact(f"statuses/1-{kind}/settled/{field}", value) in found


def test_an_edit_has_reached_the_volume_at_the_last_inspection(seen):
    first, last = map(json.dumps, seen["edit-case"]["inspected"].values())
    assert ("edited" in first, "edited" in last) == (False, True)


def test_the_node_is_restarted_around_the_pods(seen):
    assert [step["kind"] for step in seen["edit-case"]["steps"]][2:] == ["restart_agent", "restart_runtime"]
    assert sum(event["reason"] == "Starting" for event in seen["node"]["events"]) >= 2
    assert pod_view.running_ids(seen["edit-case"]["pods"][-1])
