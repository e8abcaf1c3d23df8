"""Objects with values that Kubernetes 1.34 does not have."""

import asyncio

from nodeagent.cluster.api import Listed
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.node import NodeWatcher
from nodeagent.cluster.pods.service_links import ServiceLinks
from nodeagent.model.node import Node, Taint
from nodeagent.waiting import Live
from tests.support.sim import simulated, until


class Api:
    def __init__(self, *items):
        self.items = list(items)

    async def watch(self, *_):
        yield Listed(self.items)
        await asyncio.Event().wait()


@simulated
async def test_a_node_with_new_fields_and_effects_is_read(world):
    taints = [{"key": "a", "effect": "Tomorrow", "weight": 3}, {"key": "b"}]
    api = Api({"metadata": {"uid": "u", "labels": None}, "spec": {"taints": taints, "new": {}}})
    node = Live(Node("n", (), {}, {}, {}))
    world.start(NodeWatcher(api, node, Live(""), FailingCalls(world.journal)).run())
    await until(lambda: node.value.uid)
    assert node.value.taints == (Taint("a", "Tomorrow"), Taint("b", ""))


@simulated
async def test_one_service_of_a_new_kind_does_not_cost_the_others(world):
    def service(name, *ports):
        metadata = {"namespace": "default", "name": name, "uid": name}
        return {"metadata": metadata, "spec": {"type": "New", "clusterIP": "10.96.0.9", "ports": list(ports)}}

    api = Api(service("all-ports", {"range": "1-9"}), service("web", {"port": 443, "protocol": "QUIC"}))
    known = []
    links = ServiceLinks(api, world.host, world.journal, "/state", lambda: known.append(1))
    world.start(links.run())
    await until(lambda: known)
    assert [each.ports for each in links.feed.answer.values()] == [(), (("", 443, "quic"),)]
