"""In-place resize through the API server, on each containerd."""

import pytest

from nodeagent.testing import is_ready, pod
from nodeagent.testing.kube import DEFAULT
from tests.support.versions import each_containerd

lab = each_containerd()

MIB = 1 << 20
# What the kernel holds a container to, as it sees it: "quota memory", on either cgroup version.
SHOW_LIMITS = (
    "cd /sys/fs/cgroup; echo $(cut -d' ' -f1 cpu.max 2>/dev/null || cat cpu/cpu.cfs_quota_us)"
    " $(cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes)"
)


@pytest.fixture(scope="module")
def agent(cluster):
    agent = cluster.agent().start()
    cluster.wait_for_node()
    return agent


def size(cpu, memory):
    return {
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": cpu, "memory": memory}}
    }


def resize(cluster, name, cpu, memory, group="containers", container="main"):
    change = {"spec": {group: [{"name": container, **size(cpu, memory)}]}}
    return cluster.patch(f"{DEFAULT}/pods/{name}/resize", change, kind="strategic-merge")["metadata"][
        "generation"
    ]


def resize_conditions(pod):
    return {c["type"]: c.get("reason", "") for c in pod["status"]["conditions"] if "Resize" in c["type"]}


def settled(cluster, name, generation, conditions=None):
    def has_settled(pod):
        is_current = pod["status"].get("observedGeneration") == generation
        return is_current and is_ready(pod) and resize_conditions(pod) == (conditions or {})

    return cluster.wait_for_pod(name, has_settled)


def in_container(lab, status, script):
    container_id = status["containerID"].partition("://")[2]
    return lab.ctr("tasks", "exec", "--exec-id", "look", container_id, "sh", "-c", script).split()


def pod_memory_limit(lab, pod):
    folder = f"*/pod{pod['metadata']['uid']}"
    found = lab.run(
        "find",
        "/sys/fs/cgroup",
        "-path",
        f"{folder}/memory.max",
        "-o",
        "-path",
        f"{folder}/memory.limit_in_bytes",
    )
    return int(lab.run("cat", found.stdout.strip()).stdout)


def test_a_container_and_a_sidecar_grow_and_shrink_without_a_restart(lab, cluster, agent):
    sidecar = (
        pod("x")["spec"]["containers"][0] | {"name": "side", "restartPolicy": "Always"} | size("50m", "32Mi")
    )
    cluster.run_pod(pod("both", container=size("100m", "64Mi"), initContainers=[sidecar]))
    cluster.wait_for_pod("both")
    resize(cluster, "both", "200m", "128Mi")
    now = settled(cluster, "both", resize(cluster, "both", "30m", "24Mi", "initContainers", "side"))
    (main,), (side,) = now["status"]["containerStatuses"], now["status"]["initContainerStatuses"]
    assert in_container(lab, main, SHOW_LIMITS) == ["20000", str(128 * MIB)]
    assert in_container(lab, side, SHOW_LIMITS) == ["3000", str(24 * MIB)]
    assert pod_memory_limit(lab, now) == 152 * MIB
    assert (main["restartCount"], side["restartCount"]) == (0, 0)
    assert main["resources"] == size("200m", "128Mi")["resources"]
    assert main["allocatedResources"] == {"cpu": "200m", "memory": "128Mi"}


def test_a_refused_resize_changes_nothing_and_survives_a_restart_of_the_agent(lab, cluster, agent):
    cluster.run_pod(pod("greedy", container=size("100m", "64Mi")))
    cluster.wait_for_pod("greedy")
    settled(cluster, "greedy", resize(cluster, "greedy", "150m", "64Mi"))
    settled(cluster, "greedy", resize(cluster, "greedy", "4000", "64Mi"), {"PodResizePending": "Infeasible"})
    agent.kill()
    generation = resize(cluster, "greedy", "5000", "64Mi")
    agent.start()
    (main,) = settled(cluster, "greedy", generation, {"PodResizePending": "Infeasible"})["status"][
        "containerStatuses"
    ]
    assert (main["allocatedResources"]["cpu"], main["restartCount"]) == ("150m", 0)
    assert in_container(lab, main, SHOW_LIMITS) == ["15000", str(64 * MIB)]


def test_a_memory_limit_below_current_use_waits_and_kills_nothing(lab, cluster, agent):
    full = {"readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/full"]}, "timeoutSeconds": 10}}
    script = "head -c 40000000 /dev/zero >/dev/shm/ballast; touch /tmp/full; sleep 86400"
    cluster.run_pod(pod("heavy", script, size("500m", "96Mi") | full))
    cluster.wait_for_pod("heavy")
    generation = resize(cluster, "heavy", "500m", "32Mi")
    (main,) = settled(cluster, "heavy", generation, {"PodResizeInProgress": "Error"})["status"][
        "containerStatuses"
    ]
    assert main["resources"]["limits"]["memory"] == "96Mi"
    in_container(lab, main, "rm /dev/shm/ballast")
    (main,) = settled(cluster, "heavy", generation)["status"]["containerStatuses"]
    assert (in_container(lab, main, SHOW_LIMITS)[1], main["restartCount"]) == (str(32 * MIB), 0)


def test_resize_policy_restarts_the_container_with_its_new_size(lab, cluster, agent):
    policy = {"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]}
    cluster.run_pod(pod("heap", container=size("100m", "64Mi") | policy))
    cluster.wait_for_pod("heap")
    now = settled(cluster, "heap", resize(cluster, "heap", "100m", "48Mi"))
    (main,) = now["status"]["containerStatuses"]
    assert (in_container(lab, main, SHOW_LIMITS)[1], main["restartCount"]) == (str(48 * MIB), 1)
    assert pod_memory_limit(lab, now) == 48 * MIB
