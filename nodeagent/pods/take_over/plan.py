"""Decides which of a kubelet's pods can be adopted. Pure."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nodeagent.config.settings import CgroupDriver
from nodeagent.cri.view import PodListing
from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem

# The folders under a pod's volumes/ and volumeDevices/ that we can take down.
_OWN_VOLUMES = frozenset(
    f"kubernetes.io~{name}"
    for name in (
        "empty-dir",
        "configmap",
        "secret",
        "projected",
        "downward-api",
        "local-volume",
        "nfs",
        "csi",
    )
)
_LEFT = "It is left as it is, and nothing manages it."


class KubeletPod(Struct, frozen=True):
    """What the runtime and the disk hold of a pod that a kubelet has made or managed."""

    uid: str
    listing: PodListing
    folder: str
    has_folder: bool = True
    folder_fault: str = ""
    volume_types: tuple[str, ...] = ()
    is_static: bool = False
    cgroup_parent: str = ""  # of its ready sandbox

    @property
    def name(self) -> str:
        """With its namespace; or its UID, if it has only a folder."""
        newest = self.listing.sandboxes[:1]
        return f"{newest[0].namespace}/{newest[0].name}" if newest else self.uid

    @property
    def is_alive(self) -> bool:
        return bool(self.running) or any(sandbox.ready for sandbox in self.listing.sandboxes)

    @property
    def running(self) -> list[str]:
        return sorted(each.name for each in self.listing.containers if each.state == "running")


class Manifest(Struct, frozen=True):
    pod: Pod
    written_ns: int


class Surroundings(Struct, frozen=True):
    owner: str
    driver: CgroupDriver
    is_in_cluster: bool
    manifests: Mapping[str, Manifest]  # by the pod's namespace and name


class Adoption(Struct, frozen=True):
    pod: KubeletPod
    obstacle: Problem | None = None  # it is not adopted
    warning: Problem | None = None
    manifest_uid: str = ""


def plan_take_over(pods: Iterable[KubeletPod], around: Surroundings) -> list[Adoption]:
    """By name. Of several static pods of one name, the newest is the manifest's; the others go."""
    adoptions, manifests = [], dict(around.manifests)
    for pod in sorted(pods, key=lambda pod: (pod.name, not pod.is_alive, -_made_at(pod))):
        manifest = manifests.pop(pod.name, None) if pod.is_static else None
        if found := _obstacle(pod, around):
            adoptions.append(Adoption(pod, Problem(found[0], f"{_LEFT} {found[1]}", f"pod {pod.name}")))
        elif manifest:
            adoptions.append(Adoption(pod, None, _late_edit(pod, manifest), manifest.pod.uid))
        else:
            adoptions.append(Adoption(pod))
    return adoptions


def _made_at(pod: KubeletPod) -> int:
    return max((sandbox.created_at for sandbox in pod.listing.sandboxes), default=0)


def _obstacle(pod: KubeletPod, around: Surroundings) -> tuple[str, str] | None:
    """What is wrong, and the remedy. A pod that is ours and that no source lists would be removed."""
    sandboxes = pod.listing.sandboxes
    if other := next((s for s in sandboxes if s.owner != around.owner and not s.is_kubelets), None):
        return (
            f"sandbox {other.id[:13]} has its UID, and is not the kubelet's",
            "Remove that (crictl rmp -f).",
        )
    if pod.folder_fault:
        return f"{pod.folder} cannot be read: {pod.folder_fault}", "Check that disk."
    if not pod.is_static and not around.is_in_cluster:
        return "it belongs to a cluster", "Give the kubelet's --kubeconfig."
    if types := [name.partition("~")[2] or name for name in pod.volume_types if name not in _OWN_VOLUMES]:
        fault = f"it has a volume of type {', '.join(types)}, which this agent cannot take down"
        return fault, "Move the pod to another node while the kubelet runs."
    if not pod.is_alive:
        return None
    if not pod.has_folder:
        return f"{pod.folder} does not exist", "Give the kubelet's --root-dir."
    if pod.is_static and pod.name not in around.manifests:
        remedy = "Give the kubelet's staticPodPath and node name, or fix the manifest; or remove the pod."
        return "no manifest that this agent accepts describes it", remedy
    theirs = "systemd" if pod.cgroup_parent.endswith(".slice") else "cgroupfs"
    if pod.cgroup_parent and theirs != around.driver:
        return f"its cgroup is the {theirs} driver's", f"Set cgroupDriver: {theirs}."
    return None


def _late_edit(pod: KubeletPod, manifest: Manifest) -> Problem | None:
    """The kubelet's UID hashes Go's own form of the manifest, so we cannot tell by it."""
    if not pod.is_alive or manifest.written_ns <= _made_at(pod):
        return None
    remedy = "If it has changed since the kubelet stopped, move it out of its directory and back."
    return Problem(f"was written after pod {pod.name} started, which runs on", remedy, manifest.pod.source)
