"""The reporter before a server that holds, or refuses, what the real one cannot easily be made to."""

import asyncio

import msgspec
import pytest

from nodeagent.cluster.errors import Invalid, Unreachable
from nodeagent.cluster.pods.status_patch import status_patch
from nodeagent.cluster.pods.transitions import allowed_after
from nodeagent.cri.state import ContainerUser
from nodeagent.model.pod_status import PodStatus
from nodeagent.sim.containers import SimContainer
from tests.support.sim import MIB, simulated, until
from tests.support.status_rules import INITS, MAINS, as_json, refusals
from tests.unit.cluster.test_pods_over_time import PODS, api_pod, deleted, join


def judging(api, item, spec):
    """Makes the server apply the rules, as if the pod had this spec."""

    async def patch(path, body):
        old = item.get("status", {})
        changes = {name: value for name, value in body["status"].items() if name in (INITS, MAINS, "phase")}
        if faults := refusals(spec, old, old | changes):
            raise Invalid(faults[0], 422)
        if old | changes != old:
            item["status"] = old | changes
            api.put(PODS, item)
        return item

    api.patch = patch


def main(item):
    return (item.get("status", {}).get(MAINS) or [{"state": {}}])[0]


@simulated
async def test_a_server_with_stricter_rules_than_ours_still_learns_the_truth(world):
    agent, api = await join(world, item := api_pod("web", containers=[{"command": ["sleep", "5"]}]))
    judging(api, item, {"restartPolicy": "Never"})
    await until(lambda: main(item).get("restartCount") == 3, within=300)
    assert "has ended for good" in agent.messages("FailedReport")[0]


@simulated
async def test_a_user_that_the_server_would_refuse_is_left_out(world, monkeypatch):
    status, user = SimContainer.status, ContainerUser(4294967294, 0)
    monkeypatch.setattr(SimContainer, "status", lambda self: msgspec.structs.replace(status(self), user=user))
    agent, api = await join(world, item := api_pod("web"))
    judging(api, item, item["spec"])
    await until(lambda: "running" in main(item)["state"])
    assert agent.messages("FailedReport") == []


@pytest.mark.parametrize(("code", "is_told"), [(500, True), (503, False)])
@simulated
async def test_a_failing_webhook_is_told_and_keeps_no_deleted_pod_but_an_outage_is_waited_out(
    world, code, is_told
):
    async def patch(path, body):
        raise Unreachable("failed calling webhook", code)

    agent, api = await join(world, item := api_pod("web"))
    api.patch = patch
    await agent.until("web")
    api.put(PODS, deleted(item))
    await asyncio.sleep(60)
    assert (bool(agent.messages("FailedReport")), bool(api.sent("delete"))) == (is_told, is_told)


@simulated
async def test_a_pod_that_has_ended_is_deleted_only_once_its_volumes_are_released(world):
    world.host.add_disk("/var/lib/kubelet", 1000 * MIB)
    agent, api = await join(world, item := api_pod("web"))
    await agent.until("web")
    world.files.set_read_only("/var/lib/kubelet")
    api.put(PODS, deleted(item))
    await asyncio.sleep(60)
    assert (agent.status("web").finished, api.sent("delete")) == (True, [])
    world.files.set_read_only("/var/lib/kubelet", False)
    await until(lambda: api.sent("delete"), within=15)


@simulated
async def test_an_init_container_that_fails_in_a_new_sandbox_is_shown_to(world):
    init = {"name": "init", "command": ["sleep", "5"]}
    agent, api = await join(world, item := api_pod("web", restartPolicy="OnFailure", initContainers=[init]))
    judging(api, item, item["spec"])
    stored = as_json(await agent.until("web"))
    agent.process("web").sandbox.die()
    again = await agent.until("web", lambda status: status.init_container_statuses[0].state.running)
    assert allowed_after(again, stored, agent.view("web").pod.spec).phase == "Running"
    agent.process("web", "init").exit(1)
    await until(lambda: "running" in item["status"][INITS][0]["state"])
    assert agent.messages("FailedReport") == []


def test_a_pod_that_another_has_ended_keeps_that_phase_and_gets_the_rest():
    ours = PodStatus("Succeeded", host_ip="10.0.0.1")
    assert status_patch(ours, {"phase": "Failed", "reason": "NodeLost"}) == {"hostIP": "10.0.0.1"}
