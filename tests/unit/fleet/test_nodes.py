"""A fleet's nodes and their shared watches, on the simulated API server and virtual time."""

import asyncio
import contextlib
import tempfile

import pytest
import yaml

from nodeagent.fleet.link import NodeLink
from nodeagent.fleet.node import FleetNode
from nodeagent.fleet.node_config import Placement, group_config, node_config
from nodeagent.fleet.read import load_plan
from nodeagent.fleet.shared_api import LINGER_SECONDS, SharedApi
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.identity import NodeIdentity
from nodeagent.testing import is_ready
from tests.support.fleet import scripted_pod
from tests.support.sim import MIB, simulated, until
from tests.support.sim_cluster import MAPS, PODS

MARKS = {"nodeagent/fleet": "sim"}
PROBED = {"readinessProbe": {"httpGet": {"port": 80}, "periodSeconds": 1}}


class SimFleet:
    def __init__(self, api, nodes):
        self.api, self.nodes = api, nodes

    def add(self, name, container=None, annotations=None, labels=None, node="sim-0", **spec):
        body = scripted_pod(name, container, annotations, nodeName=node, **spec)
        body["metadata"]["labels"] |= labels or {}
        self.api.create(PODS, body)

    def annotate(self, name, **values):
        annotations = {f"nodeagent/{key.replace('_', '-')}": value for key, value in values.items()}
        self.api.patch(f"{PODS}/{name}", {"metadata": {"annotations": annotations}})

    async def until(self, name, condition=is_ready, within=120):
        return await until(lambda: condition(found := self.api.get(f"{PODS}/{name}")) and found, within)

    def process(self, name, index=0):
        found = self.api.get(f"{PODS}/{name}")["status"]["containerStatuses"][index]
        return self.nodes[0]._stage.runtime.container(found["containerID"].partition("://")[2])

    def events(self, reason):
        return [
            each["message"]
            for each in self.api.items("/api/v1/namespaces/default/events")
            if each["reason"] == reason
        ]


@contextlib.asynccontextmanager
async def running(world, file=None, count=1):
    with tempfile.NamedTemporaryFile("w") as written:
        yaml.safe_dump(file or {"name": "sim"}, written)
        plan = load_plan(written.name)
    api, nodes = SimApiServer(world.clock), []
    group = group_config(plan.groups[0], ["--kubeconfig=/k"], "/ca.crt", "")
    async with asyncio.TaskGroup() as tasks:
        shared = SharedApi(api.connect("fleet"), lambda name: name.startswith("sim-"), tasks)
        for index in range(count):
            identity = NodeIdentity(index + 1)
            config = node_config(group, index, identity, 10250, Placement(MARKS, "127.0.0.1", False, True))
            nodes.append(
                FleetNode(plan, group, config, identity, NodeLink(shared, "api", f"sim-{index}", MARKS), {})
            )
        work = [tasks.create_task(node.run()) for node in nodes]
        try:
            yield SimFleet(api, nodes)
        finally:
            for task in work:
                task.cancel()
            shared.close()


def last_end(found):
    statuses = found["status"].get("containerStatuses", [{}])
    return statuses[0].get("lastState", {}).get("terminated")


@simulated
async def test_growing_memory_meets_its_limit_on_time_and_then_backs_off(world):
    async with running(world) as fleet:
        fleet.add(
            "leak",
            {"resources": {"limits": {"memory": "300Mi"}}},
            {"memory": "100Mi", "memory-growth": "20Mi/s"},
        )
        await fleet.until("leak")
        began = world.clock.elapsed()
        assert last_end(await fleet.until("leak", last_end))["reason"] == "OOMKilled"
        assert world.clock.elapsed() - began == pytest.approx(10, abs=0.5)
        await fleet.until("leak", lambda found: "CrashLoopBackOff" in str(found["status"]))


@simulated
async def test_an_edit_counts_from_its_moment_and_restarts_nothing(world):
    async with running(world) as fleet:
        fleet.add("web", annotations={"memory": "100Mi", "disk": "1Gi"})
        await fleet.until("web")
        process = fleet.process("web")
        await asyncio.sleep(3600)
        fleet.annotate("web", memory_growth="1Mi/s", disk_growth="2Mi/s", cpu="2")
        await asyncio.sleep(50)
        fleet.annotate("web", memory_growth="0", disk_growth=None)
        await asyncio.sleep(50)
        assert process.memory() == pytest.approx(150 * MIB, abs=MIB)
        assert process.usage().writable_layer.used_bytes == pytest.approx(1124 * MIB, abs=2 * MIB)
        assert process.cpu() / 1e9 == pytest.approx(3600 * 0.005 + 200, abs=1)
        fleet.annotate("web", memory="20Mi", disk="1Mi")
        await asyncio.sleep(1)
        assert (process.memory(), process.usage().writable_layer.used_bytes // MIB) == (20 * MIB, 1)
        assert fleet.process("web") is process and process.state == "running"


@simulated
async def test_a_storage_limit_is_enforced_within_seconds(world):
    async with running(world) as fleet:
        fleet.add(
            "writer", {"resources": {"limits": {"ephemeral-storage": "10Mi"}}}, {"disk-growth": "1Mi/s"}
        )
        await fleet.until("writer", lambda found: found["status"].get("reason") == "Evicted", within=30)


@simulated
async def test_probes_follow_ready_after_and_healthy_while_a_hook_passes(world):
    async with running(world) as fleet:
        hooked = {"lifecycle": {"postStart": {"exec": {"command": ["register"]}}}}
        alive = {"livenessProbe": PROBED["readinessProbe"] | {"failureThreshold": 10}}
        fleet.add("web", PROBED | hooked | alive, {"ready-after": "30s"})
        began = world.clock.elapsed()
        assert not last_end(await fleet.until("web"))
        assert world.clock.elapsed() - began == pytest.approx(31, abs=1.5)
        fleet.annotate("web", healthy="false")
        await fleet.until("web", lambda found: not is_ready(found), within=6)
        fleet.annotate("web", healthy="True")
        await fleet.until("web", within=3)


@pytest.mark.parametrize(
    ("command", "annotations", "job", "phase"),
    [
        ([], {"run-for": "2s"}, False, "Succeeded"),
        ([], {"run-for": "500ms", "exit-code": "3"}, False, "Failed"),
        (["sleep", "5"], {"exit-code": "3"}, False, "Failed"),
        (["sleep", "5"], {"run-for": "forever"}, False, "Running"),
        (["migrate"], {}, False, "Running"),
        (["migrate"], {}, True, "Succeeded"),
        (["sleep", "infinity"], {}, True, "Running"),
        (["sh", "-c", "while true; do try && exit; done"], {}, True, "Succeeded"),
    ],
)
@simulated
async def test_how_a_pod_ends(world, command, annotations, job, phase):
    async with running(world) as fleet:
        labels = {"batch.kubernetes.io/job-name": "j"} if job else {}
        fleet.add("once", {"command": command}, annotations, labels, restartPolicy="Never")
        await asyncio.sleep(60)
        assert fleet.api.get(f"{PODS}/once")["status"]["phase"] == phase


@simulated
async def test_a_charts_pod_starts_unchanged_and_rules_give_way_to_annotations(world):
    rules = [
        {"selector": {"app": "chart"}, "memory": "1Gi", "cpu": "100m"},
        {"selector": "app in (chart)", "container": "proxy", "memory": "30Mi"},
        {"namespace": "other", "memory": "2Gi"},
    ]
    async with running(world, {"pods": rules}) as fleet:
        main = {"name": "main", "image": "app:1", "volumeMounts": [{"name": "sys", "mountPath": "/host/sys"}]}
        fleet.add(
            "chart",
            annotations={"cpu": "1", "cpu.proxy": "50m"},
            containers=[main, {"name": "proxy", "image": "proxy:1"}],
            initContainers=[
                {
                    "name": "init",
                    "image": "init:1",
                    "command": ["sh", "-c", "while true; do nc -z db 1 && break; done"],
                }
            ],
            securityContext={"runAsNonRoot": True, "appArmorProfile": {"type": "RuntimeDefault"}},
            volumes=[
                {"name": "sys", "hostPath": {"path": "/run/containerd/containerd.sock", "type": "Socket"}}
            ],
        )
        await fleet.until("chart")
        behaviours = (fleet.process("chart", index).behaviour for index in (0, 1))
        assert [(each.memory // MIB, each.millicores) for each in behaviours] == [(1024, 1000), (30, 50)]


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("cpu", "fast", "not an amount of CPU"),
        ("memory", "100MB", "100MB"),
        ("memory", "1e999", "nodeagent/memory is ignored"),
        ("memory-growth", "20Mi", "not a rate"),
        ("disk-growth", "1Mi/0s", "too short"),
        ("run-for", "-2s", "not a duration"),
        ("exit-code", "256", "from 0 to 255"),
        ("healthy", "no", "neither true nor false"),
        ("memry", "1Gi", "Did you mean memory?"),
        ("cpu.absent", "1", "no container"),
        ("healthy", "false", "only a probe would notice"),
        ("exit-code", "1", "Add nodeagent/run-for"),
    ],
)
@simulated
async def test_a_bad_or_idle_annotation_gives_an_event_and_the_rest_hold(world, name, value, said):
    async with running(world) as fleet:
        fleet.add("web", annotations={name: value, "disk": "5Mi"})
        await fleet.until("web")
        (message,) = await until(lambda: fleet.events("InvalidAnnotation"))
        assert said in message and fleet.process("web").behaviour.written == 5 * MIB


@simulated
async def test_pulls_take_their_time_or_fail(world):
    images = [
        {"name": "slow:*", "size": "1Mi", "pullTime": "40s"},
        {"name": "gone:1", "size": "1Mi", "fails": True},
    ]
    async with running(world, {"images": images}, count=2) as fleet:
        fleet.add("slow", {"image": "slow:7"})
        fleet.add("gone", {"image": "gone:1"}, node="sim-1")
        began = world.clock.elapsed()
        await fleet.until("slow")
        assert world.clock.elapsed() - began == pytest.approx(40, abs=2)
        await fleet.until("gone", lambda found: "ImagePullBackOff" in str(found["status"]))


@simulated
async def test_nodes_share_each_watch_and_one_that_nobody_needs_ends(world):
    async with running(world, count=5) as fleet:
        fleet.api.create(MAPS, {"metadata": {"name": "map"}, "data": {"KEY": "1"}})
        for index in range(5):
            fleet.add(f"p{index}", {"envFrom": [{"configMapRef": {"name": "map"}}]}, node=f"sim-{index}")
            await fleet.until(f"p{index}")
        assert len(fleet.api.watched()) == 5  # Nodes, pods, Services, runtime classes and the map
        for index in range(5):
            fleet.api.delete(f"{PODS}/p{index}")
        await until(lambda: not fleet.api.items(PODS))
        await until(lambda: len(fleet.api.watched()) == 4, within=LINGER_SECONDS + 120)


@simulated
async def test_what_happens_during_an_outage_or_a_partition_reaches_its_node_afterwards(world):
    async with running(world, count=2) as fleet:
        fleet.add("old")
        await fleet.until("old")
        fleet.api.faults.outage()
        fleet.nodes[1].partition(True)
        fleet.api.delete(f"{PODS}/old")
        fleet.add("new")
        fleet.add("far", node="sim-1")
        await asyncio.sleep(100)
        fleet.api.faults.heal()
        await fleet.until("new")
        await until(lambda: fleet.api.get(f"{PODS}/old") is None)
        assert "containerStatuses" not in fleet.api.get(f"{PODS}/far")["status"]
        fleet.nodes[1].partition(False)
        await fleet.until("far", within=15)


@simulated
async def test_after_a_restore_of_etcd_the_nodes_follow_the_older_state(world):
    async with running(world, count=2) as fleet:
        fleet.add("early")
        await fleet.until("early")
        snapshot = fleet.api.snapshot()
        fleet.add("late")
        await fleet.until("late")
        process = fleet.process("late")
        fleet.api.restore(snapshot)
        await until(lambda: process.state == "exited", within=120)
        assert fleet.process("early").state == "running"


@simulated
async def test_a_node_of_its_name_that_lacks_the_marks_is_not_written_to(world):
    async with running(world) as fleet:
        theirs = fleet.api.create("/api/v1/nodes", {"metadata": {"name": "sim-0"}})
        await asyncio.sleep(600)
        assert fleet.api.get("/api/v1/nodes/sim-0") == theirs
        assert fleet.api.items("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases") == []


@simulated
async def test_an_agent_that_fails_starts_again_and_its_pods_run_on(world, monkeypatch):
    async with running(world) as fleet:
        fleet.add("web")
        await fleet.until("web")
        node, process = fleet.nodes[0], fleet.process("web")
        with monkeypatch.context() as patched:
            patched.setattr("nodeagent.cluster.node.lease.LeaseKeeper._lease", None)
            await until(lambda: node.fault)
        await until(lambda: node.agent and not node.fault)
        fleet.add("next")
        await fleet.until("next")
        assert fleet.process("web") is process and process.state == "running"
