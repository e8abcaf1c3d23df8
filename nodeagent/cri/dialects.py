"""What is particular to each runtime. What a version merely lacks is behind `is_containerd_before`."""

from msgspec import Struct, structs


class Dialect(Struct, frozen=True, kw_only=True):
    """The defaults are for a runtime that we do not know, which is taken at its word."""

    # For messages.
    title: str = "the container runtime"
    unit: str = ""  # systemd's
    cri_remedy: str = "The runtime must serve CRI v1: see its log."
    cni_remedy: str = "If it is there, see the runtime's log."
    cgroupfs_remedy: str = "Have the runtime use cgroupfs"
    import_remedy: str = ""

    # The cgroup of a sandbox or container, below its pod's. One that is elsewhere is found by its process.
    cgroupfs_leaf: str = "{id}"
    systemd_leaf: str = "cri-containerd-{id}.scope"

    has_sound_stats: bool = True  # if not, the cgroups are read instead
    sandbox_stats_hazard: str = ""  # why no sandbox is asked for its stats, singly or in a list
    has_sound_metrics: bool = True  # if not, ListPodSandboxMetrics is never called
    wrong_metrics: frozenset[str] = frozenset()  # its families that are not what cAdvisor means by the name

    has_content_store: bool = True  # compressed layers are kept too, and ImageFsInfo leaves them out
    counts_writable_layers: bool = False  # ImageFsInfo's figure covers all of them
    has_layer_store: bool = False  # that of containers/storage, of which ImageFsInfo counts only the metadata
    always_has_cdi: bool = False

    def cgroups_below(self, parent: str, runtime_id: str) -> list[str]:
        """Where it may be. A sandbox of CRI-O that has no process is no scope, even in a slice."""
        leaves = [self.systemd_leaf] * parent.endswith(".slice") + [self.cgroupfs_leaf]
        return [f"{parent}/{leaf.format(id=runtime_id)}" for leaf in leaves]


CONTAINERD = Dialect(
    title="containerd",
    unit="containerd",
    cri_remedy=(
        "containerd must be 1.6 or later, with its CRI plugin loaded: see 'ctr plugins ls' and its log."
    ),
    cni_remedy="If it is there, restart containerd, which overlooks a file that was moved or linked in.",
    cgroupfs_remedy="Set SystemdCgroup = false in containerd's config",
    import_remedy="Without a registry, load it: ctr -n k8s.io images import FILE.",
    counts_writable_layers=True,
    wrong_metrics=frozenset(
        {
            "container_start_time_seconds",  # in nanoseconds
            "container_memory_swap",  # with memory, on cgroup v1
            "container_memory_max_usage_bytes",  # the limit, on cgroup v2
            "container_memory_kernel_usage",  # only the stacks, on cgroup v2
            "container_memory_failcnt",  # always 0, on cgroup v2
            "container_processes",  # threads
            "container_fs_inodes_total",  # those in use
        }
    ),
)
# It writes to its table of sandboxes under a read lock, and dies if another call reads meanwhile.
CONTAINERD_BEFORE_1_6_22 = structs.replace(
    CONTAINERD, sandbox_stats_hazard="ListPodSandboxStats can crash containerd before 1.6.22"
)
CRI_O = Dialect(
    title="CRI-O",
    unit="crio",
    cri_remedy="Upgrade CRI-O to a release that serves CRI v1.",
    cgroupfs_remedy='Set cgroup_manager = "cgroupfs" in CRI-O\'s config',
    import_remedy="Without a registry, load it: podman load -i FILE.",
    cgroupfs_leaf="crio-{id}",
    systemd_leaf="crio-{id}.scope",
    # On cgroup v1 its swap includes memory, its page faults are 0, and no limit leaves 8 EiB available.
    has_sound_stats=False,
    # Each has a label value too many, and every pod is given the node's network.
    has_sound_metrics=False,
    has_content_store=False,
    has_layer_store=True,
    always_has_cdi=True,
)
UNKNOWN = Dialect()

CRI_O_EXEC_TIMEOUT = (-1, b"command timed out")  # the exit code and stderr of an ExecSync that it ended


def dialect_named(name: str) -> Dialect:
    """By the name in the answer to Version."""
    return {"containerd": CONTAINERD, "cri-o": CRI_O}.get(name, UNKNOWN)


def dialect_at(endpoint: str) -> Dialect:
    """By the path of its socket, for a runtime that does not answer."""
    return CRI_O if endpoint.endswith("crio.sock") else CONTAINERD if "containerd" in endpoint else UNKNOWN
