"""A lab with made-up huge pages, and with cgroups for daemons."""

from nodeagent.testing import pod
from tests.support.machine import ROOT

SAMPLES = ROOT / "configs" / "huge-pages"
DAEMON_CGROUPS = {
    "enforceNodeAllocatable": ["pods", "system-reserved", "kube-reserved-compressible"],
    "systemReserved": {"cpu": "100m", "memory": "200Mi", "pid": "500"},
    "systemReservedCgroup": "/daemons",
    "kubeReserved": {"cpu": "200m", "memory": "100Mi"},
    "kubeReservedCgroup": "/kube",
    "kubeletCgroups": "/agent/inner",
}
_SYSFS = "/sys/kernel/mm/hugepages"


def show_huge_pages(lab, count):
    """Of 2 MiB, and none of 1 GiB. Only the lab's view changes: the kernel has as many as before."""
    if not lab.path(_SYSFS).is_mount():
        lab.run("mount", "-t", "tmpfs", "tmpfs", _SYSFS)
        assert not any(lab.path(_SYSFS).iterdir())
    for kib, pages in ((2 << 10, count), (1 << 20, 0)):
        lab.write(f"{_SYSFS}/hugepages-{kib}kB/nr_hugepages", f"{pages}\n")


def make_cgroups(lab, names=("daemons", "kube")):
    """In each of the lab's own hierarchies."""
    top = lab.path("/sys/fs/cgroup")
    for hierarchy in [top] if (top / "cgroup.procs").exists() else top.iterdir():
        for name in names:
            (hierarchy / name).mkdir(exist_ok=True)


def with_medium(name, medium, limits, **spec):
    main = {"resources": {"limits": limits}, "volumeMounts": [{"name": "huge", "mountPath": "/huge"}]}
    return pod(name, container=main, volumes=[{"name": "huge", "emptyDir": {"medium": medium}}], **spec)
