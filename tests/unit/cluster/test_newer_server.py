"""Objects with values that Kubernetes 1.34 does not have."""

from nodeagent.model.node import Taint
from tests.support.sim import simulated, until
from tests.support.sim_cluster import (
    DEFAULT,
    NODE_PATH,
    PODS,
    api_pod,
    join,
)


@simulated
async def test_a_node_with_new_fields_and_effects_is_read(world):
    agent, api = await join(world)
    await until(lambda: api.get(NODE_PATH))
    taints = [{"key": "a", "effect": "Tomorrow", "weight": 3}, {"key": "b"}]
    api.patch(NODE_PATH, {"metadata": {"labels": None}, "spec": {"taints": taints, "new": {}}})
    assert await until(lambda: agent.core.node.value.taints) == (Taint("a", "Tomorrow"), Taint("b", ""))


@simulated
async def test_a_node_that_cannot_be_read_is_a_problem_until_it_can(world):
    agent, api = await join(world, api_pod("web"))
    await agent.until("web")
    api.patch(NODE_PATH, {"spec": {"taints": "of a new type"}})
    await until(lambda: any("unexpected form" in problem.message for problem in agent.problems()))
    api.patch(NODE_PATH, {"spec": {"taints": None}})
    await until(lambda: not agent.problems())


@simulated
async def test_services_come_change_and_go_and_one_of_a_new_kind_does_not_cost_the_others(world):
    services = f"{DEFAULT}/services"

    def add(name, port):
        spec = {"type": "New", "clusterIP": "10.96.0.9", "ports": [port]}
        api.create(services, {"metadata": {"name": name}, "spec": spec})

    async def ports_in(name):
        api.create(PODS, api_pod(name))
        await agent.until(name)
        variables = dict(agent.process(name).config.env)
        return {
            key: variables[key] for key in ("KUBERNETES_PORT", "ALL_PORT", "WEB_PORT") if key in variables
        }

    agent, api = await join(world)
    usual = {"KUBERNETES_PORT": "tcp://10.96.0.1:443"}
    assert await ports_in("first") == usual
    add("all", {"range": "1-9"})
    add("web", {"port": 443, "protocol": "QUIC"})
    assert await ports_in("second") == usual | {"WEB_PORT": "quic://10.96.0.9:443"}
    api.patch(f"{services}/all", {"spec": {"ports": [{"port": 1}]}})
    api.delete(f"{services}/web")
    assert await ports_in("third") == usual | {"ALL_PORT": "tcp://10.96.0.9:1"}
