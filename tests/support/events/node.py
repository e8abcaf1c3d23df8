"""The events of the Node, and those of pods that need the node in some state. One after the other."""

from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import NODES
from tests.support.events.play import has_reasons

NODE = f"{NODES}/lab"
SETTINGS = {"clusterDNS": [], "maxPods": 2, "resolvConf": "/run/resolv.conf"}
_CNI = "/etc/cni/net.d/10-lab.conflist"
_PORT = {"ports": [{"containerPort": 8099}]}


def play_node(side):
    """Name -> its events."""
    lab, cluster, results = side.lab, side.cluster, {}

    def expect(name, reasons):
        def have_come():
            results[name] = cluster.events(name)
            return has_reasons(results[name], reasons)

        wait_until(have_come, lambda: f"{reasons} of {name}, which has {results[name]}", timeout=120)

    def run(name, reasons, **spec):
        cluster.run_pod(pod(name, automountServiceAccountToken=False, **spec))
        expect(name, reasons)

    lab.write(SETTINGS["resolvConf"], f"search {' '.join(f'd{number}.test' for number in range(30))}\n")
    network = lab.path(_CNI).read_text()
    lab.path(_CNI).unlink()
    side.start(settings=SETTINGS)
    expect("lab", "Starting NodeHasSufficientPID NodeAllocatableEnforced CheckLimitsForResolvConf")
    run("no-network", "NetworkNotReady", dnsPolicy="Default")
    lab.write(_CNI, network)
    expect("no-network", "Started")
    expect("lab", "NodeReady")

    cluster.patch(NODE, {"spec": {"unschedulable": True}})
    expect("lab", "NodeNotSchedulable")
    cluster.patch(NODE, {"spec": {"unschedulable": False}})
    expect("lab", "NodeSchedulable")

    cluster.delete("/api/v1/namespaces/default/pods/no-network", gracePeriodSeconds=1)
    cluster.wait_for_none("/api/v1/namespaces/default/pods/no-network")
    run("port-holder", "Started", container=_PORT, hostNetwork=True)
    run("port-taken", "NodePorts", container=_PORT, hostNetwork=True)
    cluster.patch(NODE, {"spec": {"taints": [{"key": "closed", "effect": "NoExecute"}]}})
    run("untolerated", "TaintToleration")
    cluster.patch(NODE, {"spec": {"taints": None}})
    sized = {"resources": {"requests": {"memory": "1Ki"}}}  # so it is not the one that is preempted
    run("no-cluster-dns", "MissingClusterDNS Started", container=sized, tolerations=[{"operator": "Exists"}])
    run("one-too-many", "OutOfpods")
    lab.add_manifest("critical", pod("critical", hostNetwork=True))
    expect("port-holder", "Preempting Killing")
    expect("critical-lab", "Started")

    side.stop()
    cluster.patch(f"{NODE}/status", {"status": {"nodeInfo": {"bootID": "an-earlier-one"}}})
    side.start(settings=SETTINGS | {"evictionHard": {"memory.available": "99.99%"}})
    expect("lab", "Rebooted NodeHasInsufficientMemory EvictionThresholdMet")
    run("under-pressure", "Evicted")
    return results
