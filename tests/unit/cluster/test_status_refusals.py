"""The status manager before a server that holds, or refuses, what the real one cannot easily be made to."""

import asyncio

import msgspec
import pytest

from nodeagent.cluster.api.errors import Invalid, Unreachable
from nodeagent.cluster.pods.status_patch import allowed_after, status_patch
from nodeagent.cri.state import ContainerUser
from nodeagent.model.pod_status import PodStatus
from nodeagent.sim.api.pods import INITS, MAINS, refusals
from nodeagent.sim.containers import SimContainer
from tests.support.sim import MIB, simulated
from tests.support.sim_cluster import (
    PODS,
    api_pod,
    gone,
    join,
    sent,
    stored,
)


def main(status):
    return (status.get(MAINS) or [{"state": {}}])[0]


@simulated
async def test_a_server_with_stricter_rules_than_ours_still_learns_the_truth(world):
    def as_if_never_restarted(at, old, new):
        if at.resource == "pods" and (
            faults := refusals({"restartPolicy": "Never"}, old["status"], new["status"])
        ):
            raise Invalid(faults[0], 422)

    agent, api = await join(world, api_pod("web", containers=[{"command": ["sleep", "5"]}]))
    api.admission.append(as_if_never_restarted)
    await stored(api, "web", lambda status: main(status).get("restartCount") == 3, within=300)
    assert "has ended for good" in agent.messages("FailedReport")[0]


@simulated
async def test_a_user_that_the_server_would_refuse_is_left_out(world, monkeypatch):
    status, user = SimContainer.status, ContainerUser(4294967294, 0)
    monkeypatch.setattr(SimContainer, "status", lambda self: msgspec.structs.replace(status(self), user=user))
    _, api = await join(world, api_pod("web"))
    await stored(api, "web", lambda status: "running" in main(status)["state"])
    assert api.refused_statuses == []


@pytest.mark.parametrize(("code", "is_told"), [(500, True), (503, False)])
@simulated
async def test_a_failing_webhook_is_told_and_keeps_no_deleted_pod_but_an_outage_is_waited_out(
    world, code, is_told
):
    agent, api = await join(world, api_pod("web"))
    api.faults.fail("patch", "pods/status", Unreachable("failed calling webhook", code), times=None)
    await agent.until("web")
    api.delete(f"{PODS}/web")
    await asyncio.sleep(60)
    assert (bool(agent.messages("FailedReport")), bool(sent(api, "delete"))) == (is_told, is_told)


@simulated
async def test_a_pod_that_has_ended_is_deleted_only_once_its_volumes_are_released(world):
    world.host.add_disk("/var/lib/kubelet", 1000 * MIB)
    agent, api = await join(world, api_pod("web"))
    await agent.until("web")
    world.files.set_read_only("/var/lib/kubelet")
    api.delete(f"{PODS}/web")
    await asyncio.sleep(60)
    assert (agent.status("web").finished, sent(api, "delete")) == (True, [])
    world.files.set_read_only("/var/lib/kubelet", False)
    await gone(api, "web", within=15)


@simulated
async def test_an_init_container_that_fails_in_a_new_sandbox_is_shown_to(world):
    init = {"name": "init", "command": ["sleep", "5"]}
    agent, api = await join(world, api_pod("web", restartPolicy="OnFailure", initContainers=[init]))
    before = await stored(api, "web", lambda status: status["phase"] == "Running")
    agent.process("web").sandbox.die()
    again = await agent.until("web", lambda status: status.init_container_statuses[0].state.running)
    assert allowed_after(again, before, agent.view("web").pod.spec).phase == "Running"
    agent.process("web", "init").exit(1)
    await stored(api, "web", lambda status: "running" in status[INITS][0]["state"])
    assert api.refused_statuses == []


def test_a_pod_that_another_has_ended_keeps_that_phase_and_gets_the_rest():
    ours = PodStatus("Succeeded", host_ip="10.0.0.1")
    assert status_patch(ours, {"phase": "Failed", "reason": "NodeLost"}) == {"hostIP": "10.0.0.1"}
