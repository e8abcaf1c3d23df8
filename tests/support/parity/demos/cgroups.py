"""Huge pages and the daemons' cgroups."""

from nodeagent.testing import comes_true, pod, wait_until
from nodeagent.testing.kube import NODES
from tests.support.cgroup_lab import make_cgroups, show_huge_pages
from tests.support.parity.demos import alone
from tests.support.parity.demos.looking import PATIENCE, container_ids, join, run_static, static_pod
from tests.support.parity.inspect_node import cgroups


@alone()
def more_huge_pages(side):
    def capacity():
        return side.cluster.get(f"{NODES}/lab")["status"]["capacity"]["hugepages-2Mi"]

    show_huge_pages(side.lab, 4)
    join(side, settings={"nodeStatusUpdateFrequency": "1s"})
    before = capacity()
    show_huge_pages(side.lab, 8)
    comes_true(lambda: capacity() != before, timeout=45)
    return [before, capacity()]


@alone(cluster=False)
def unchecked_pod_resources(side):
    """Files are read in the order of their names."""
    main = {"resources": {"limits": {"memory": "64Mi"}}}
    side.lab.add_manifest("small", pod("small", container=main, resources={"limits": {"memory": "32Mi"}}))
    side.start()
    run_static(side, pod("z"))
    return {"listed": static_pod(side, "small") is not None}


@alone(cluster=False)
def reserved_cgroup_with_pods(side):
    settings = {
        "enforceNodeAllocatable": ["pods", "kube-reserved"],
        "kubeReserved": {"memory": "128Mi"},
        "kubeReservedCgroup": "/kubepods/besteffort",
    }
    side.start(settings=settings)
    run_static(side, pod("web"))
    values = cgroups.values(side.lab, "/kubepods/besteffort")
    return {"pods are held to it": str(128 << 20) in values.values()}


@alone(cluster=False)
def empty_reservation(side):
    make_cgroups(side.lab)
    side.lab.add_manifest("web", pod("web"))
    side.spawn(settings={"enforceNodeAllocatable": ["pods", "kube-reserved"], "kubeReservedCgroup": "/kube"})
    said = '"/kube": ["kube"] cgroup is not configured properly'
    wait_until(lambda: said in side.log.replace("\\", ""), "the complaint", PATIENCE)
    wait_until(
        lambda: side.process.poll() is not None or container_ids(side, "web-lab"), "a verdict", PATIENCE
    )
    return {"exits": side.process.poll() is not None}
