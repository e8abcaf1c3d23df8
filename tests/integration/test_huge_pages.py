"""Huge pages and the daemons' cgroups on real containerd. `scripts/parity cgroups` has the kubelet's side."""

from pathlib import Path

from nodeagent.testing import pod, wait_until
from tests.support.cgroup_lab import DAEMON_CGROUPS, SAMPLES, make_cgroups, show_huge_pages
from tests.support.parity.inspect_node import cgroups, runtime


def why(agent, subject):
    return " ".join(agent.cli("why", subject, check=False).stdout.split())


def test_the_sample_pods_get_their_pages_and_keep_them_through_a_restart(lab, agent):
    def mounts():
        table = Path(f"/proc/{lab.pid}/mounts").read_text().splitlines()
        return [line.split(maxsplit=2)[2] for line in table if "empty-dir/huge " in line]

    show_huge_pages(lab, 8)
    for sample in SAMPLES.iterdir():
        lab.add_manifest(sample.name, sample.read_text())
    agent.start().wait_for_pod("huge-pages")
    shared = agent.wait_for_pod("shared-huge-pages")
    asked = runtime.list_pods(lab)[shared["metadata"]["uid"]].latest["helper"].info["config"]["linux"]
    assert {"page_size": "2MB", "limit": 2 << 20} in asked["resources"]["hugepage_limits"]

    agent.kill()
    lab.add_manifest(
        "late", pod("late", container={"resources": {"limits": {"cpu": "1m", "hugepages-2Mi": "2Mi"}}})
    )
    late = agent.start().wait_for_pod("late", lambda found: found["status"].get("reason"))
    assert late["status"]["reason"] == "OutOfhugepages-2Mi"
    assert "only 0 B of the node's 16" in why(agent, "late-lab")
    assert mounts() == ["hugetlbfs rw,relatime,pagesize=2M 0 0"] * 2

    for name in ("late", *(sample.name for sample in SAMPLES.iterdir())):
        lab.remove_manifest(name)
    wait_until(lambda: not mounts(), "the volumes to be unmounted")


def test_reserved_cgroups_are_limited_and_a_missing_one_is_named(lab, agent):
    make_cgroups(lab, ["daemons"])
    agent.start("--runtime-cgroups=/agent", settings=DAEMON_CGROUPS)
    wait_until(lambda: "correct kubeReservedCgroup" in why(agent, "node"), "the problem")
    values = cgroups.values(lab, "/daemons")
    assert (values["pids.max"], str(200 << 20) in values.values()) == ("500", True)
    assert "/agent/inner\n" in Path(f"/proc/{agent.process.pid}/cgroup").read_text()
    listed = agent.get("/stats/summary").json()["node"]["systemContainers"]
    assert {"kubelet", "runtime"} <= {each["name"] for each in listed}
