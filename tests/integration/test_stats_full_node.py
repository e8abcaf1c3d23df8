"""With many pods on containerd 1.6, figures come by the cheaper call, and none is lost."""

from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.versions import each_containerd, own_version_only

lab = each_containerd(versions=("1.6",))


@own_version_only
def test_pods_keep_their_network_and_process_figures(lab):
    agent = LabAgent(lab).start()
    names = [f"web-{number}" for number in range(31)]
    for name in names:
        lab.add_manifest(name, pod(name, container={"command": ["sleep", "86400"]}))
    for name in names:
        agent.wait_for_pod(name, timeout=180)

    def complete_summary():
        answer = agent.get("/stats/summary")
        pods = answer.json()["pods"] if answer.status == 200 else []
        has_all = len(pods) == 31 and all(each.get("containers") and "network" in each for each in pods)
        return has_all and agent.cli_json("status")["stats"]["source"] == "ListContainerStats" and pods

    for each in wait_until(complete_summary, "a summary of every pod", timeout=180):
        assert (each["network"]["name"], each["process_stats"]) == ("eth0", {"process_count": 1})
        assert each["memory"]["workingSetBytes"] >= each["containers"][0]["memory"]["workingSetBytes"] > 0
