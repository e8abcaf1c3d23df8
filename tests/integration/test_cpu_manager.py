"""Exclusive CPUs on real containerd, begun by the real kubelet. The VM test has a larger machine."""

import json
import os

import pytest

from nodeagent.model.cpuset import parse_cpuset
from nodeagent.testing import pod, wait_until
from nodeagent.testing.agent import NODEAGENT
from tests.support.devices import pod_resources
from tests.support.parity.demos.pod_states import container_id
from tests.support.parity.side import KUBELET, OURS, Side, started
from tests.support.topology import guaranteed

SETTINGS = {
    "cpuManagerPolicy": "static",
    "reservedSystemCPUs": "0",
    "memoryManagerPolicy": "Static",
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
    "topologyManagerPolicy": "single-numa-node",
}
EVERY_CPU = frozenset(os.sched_getaffinity(0))


def allowed_cpus(side, name):
    status = side.cluster.kubectl("exec", name, "--", "grep", "Cpus_allowed_list", "/proc/1/status").stdout
    return parse_cpuset(status.split()[1])


def holdings(side):
    listed = pod_resources(side.lab.path("/var/lib/kubelet"), "List").pod_resources
    return {each.name: each.containers[0] for each in listed}


@pytest.mark.skipif(
    len(EVERY_CPU) < 2 or len(EVERY_CPU) != os.cpu_count(), reason="needs all of 2 CPUs or more"
)
def test_the_kubelets_pinned_pod_keeps_its_cpu_and_the_shared_pool_follows():
    with started(KUBELET) as kubelet:
        cluster, agent = kubelet.cluster, Side(OURS, kubelet.lab, kubelet.cluster)

        def run(name, container):
            cluster.run_pod(pod(name, container=container, terminationGracePeriodSeconds=0))
            return container_id(cluster.wait_for_pod(name, timeout=90))

        kubelet.start(settings=SETTINGS)
        first = {"pinned": run("pinned", guaranteed(1)), "shared": run("shared", {})}
        own, theirs = allowed_cpus(kubelet, "pinned"), holdings(kubelet)
        assert len(own) == 1 and allowed_cpus(kubelet, "shared") == EVERY_CPU - own
        kubelet.stop()

        agent.start("--take-over", settings=SETTINGS)
        cluster.run_pod(pod("greedy", container=guaranteed(len(EVERY_CPU) - 1)))
        refused = cluster.wait_for_pod("greedy", lambda found: found["status"].get("reason"))["status"]
        assert (refused["phase"], refused["reason"]) == ("Failed", "TopologyAffinityError")
        assert " fits nowhere (free: " in agent.lab.run(*NODEAGENT, "why", "greedy").stdout
        assert holdings(agent) == theirs
        assert f"{min(own)}a" in agent.lab.run(*NODEAGENT, "topology").stdout
        assert first == {name: container_id(cluster.wait_for_pod(name)) for name in first}

        cluster.kubectl("delete", "pod", "pinned", "greedy")
        wait_until(lambda: allowed_cpus(agent, "shared") == EVERY_CPU, "the shared pool to grow")
        run("again", guaranteed(1))
        assert (allowed_cpus(agent, "again"), allowed_cpus(agent, "shared")) == (own, EVERY_CPU - own)

        agent.kill()
        agent.lab.write("/var/lib/kubelet/nodeagent/topology.json", "damaged")
        agent.start(settings=SETTINGS)
        run("later", {})
        assert allowed_cpus(agent, "later") == EVERY_CPU - own
        assert holdings(agent)["again"] == theirs["pinned"]
        more = {"containers": [guaranteed("500m", name="main")]}
        more["containers"][0]["resources"]["requests"] = {"cpu": "500m"}
        cluster.kubectl(
            "patch", "pod", "again", "--subresource=resize", "--patch", json.dumps({"spec": more})
        )
        cluster.wait_for_pod(
            "again", lambda found: 'alongside CPU Manager policy "static"' in str(found["status"])
        )
