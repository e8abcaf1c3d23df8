"""Finds what a kubelet has left on this node. Changes nothing."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from posixpath import normpath

from msgspec import structs

from nodeagent.cgroup_driver import driver_in_force
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.documents import MAX_BYTES
from nodeagent.host.clock import Clock
from nodeagent.host.network import Download
from nodeagent.host.seam import Files, Host
from nodeagent.journal import Journal
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.lifecycle.record import PodRecord, record_file
from nodeagent.pods.lifecycle.state import RESTART_DELAY_ANNOTATION
from nodeagent.pods.manifests.decode import has_static_form
from nodeagent.pods.manifests.directory import Scan
from nodeagent.pods.manifests.selection import Selection
from nodeagent.pods.manifests.url_content import read_pods
from nodeagent.pods.paths import RECORD_NAME, pods_directory
from nodeagent.pods.take_over.adopted import Adopted, with_owner
from nodeagent.pods.take_over.plan import Adoption, KubeletPod, Manifest, Surroundings, plan_take_over


class Survey:
    def __init__(
        self, runtime: Runtime, host: Host, clock: Clock, settings: Settings, adopted: Adopted
    ) -> None:
        self._runtime = with_owner(runtime, adopted, settings.root_dir)
        self._host, self._clock, self._settings = host, clock, settings

    async def plan(self, manifests: Files, download: Download | None, is_in_cluster: bool) -> list[Adoption]:
        """Raises RuntimeFailure and Refusal."""
        settings, directory = self._settings, pods_directory(self._settings)
        listed = (await RuntimeView(self._runtime).refresh()).pods
        try:
            folders = await self._host.offload_at(directory, _folders, self._host.files, directory)
        except OSError as error:
            remedy = "Use sudo." if error.errno == errno.EACCES else "Check that disk and --root-dir."
            raise Refusal(Problem(f"cannot be read: {error.strerror}", remedy, directory)) from None
        pods = []
        for uid in sorted({*listed, *folders}):
            bare = KubeletPod(uid, listed.get(uid, PodListing()), f"{directory}/{uid}", uid in folders)
            if uid.isprintable() and "/" not in uid and uid.strip(".") and (pod := await self._look(bare)):
                pods.append(pod)
        if not pods:
            return []
        driver = driver_in_force(settings.cgroups, await self._runtime.info())
        wanted = [*await self._url_manifests(download), *await self._manifests(manifests)]
        by_name = {f"{each.pod.metadata.namespace}/{each.pod.metadata.name}": each for each in wanted}
        around = Surroundings(settings.root_dir, driver, is_in_cluster, by_name)
        fixed = {manifest.pod.uid for manifest in wanted}  # a manifest may give its own
        pods = [structs.replace(pod, is_static=has_static_form(pod.uid) or pod.uid in fixed) for pod in pods]
        return plan_take_over(pods, around)

    async def _look(self, pod: KubeletPod) -> KubeletPod | None:
        """None if no kubelet has had a hand in it."""
        host, sandboxes = self._host, pod.listing.sandboxes
        has_kubelets_sandbox = any(sandbox.is_kubelets for sandbox in sandboxes)
        if not pod.has_folder:
            return pod if has_kubelets_sandbox else None
        try:
            is_marked, volume_types = await host.offload_at(pod.folder, _contents, host.files, pod.folder)
        except OSError as error:
            return structs.replace(pod, folder_fault=str(error.strerror)) if has_kubelets_sandbox else None
        if is_marked and not has_kubelets_sandbox:
            record = await record_file(host, Journal(self._clock), f"{pod.folder}/{RECORD_NAME}").peek()
            if record is None or not await self._is_overtaken(record, pod):
                return None
        parent = ""
        if sandboxes and sandboxes[0].ready:
            with _unless_it_is_an_outage():
                parent = (await self._runtime.sandbox_status(sandboxes[0].id)).cgroup_parent
        return structs.replace(pod, volume_types=volume_types, cgroup_parent=parent)

    async def _is_overtaken(self, record: PodRecord, pod: KubeletPod) -> bool:
        """A kubelet has started a container in this pod of ours since we last saw it."""
        for container in pod.listing.containers:
            if all(run.name != container.name or run.attempt < container.attempt for run in record.instances):
                with _unless_it_is_an_outage():
                    status = await self._runtime.container_status(container.id)
                    if status.state != "created" and RESTART_DELAY_ANNOTATION not in status.annotations:
                        return True
        return False

    async def _manifests(self, files: Files) -> list[Manifest]:
        host, settings, found = self._host, self._settings, []
        if not settings.pods.static_path:
            return []
        selection = Selection(())
        scan = Scan(files, host, settings.node_name, "", {}, selection.first_seen, set())
        with suppress(OSError):  # a running pod without a manifest is left alone
            selection.update(await scan.read(normpath(settings.pods.static_path)) or {}, 0)
            for path, pod in selection.wanted.items():
                info = await host.offload_at(path, files.info, path)
                found.append(Manifest(pod, info.modified_ns if info else 0))
        return found

    async def _url_manifests(self, download: Download | None) -> list[Manifest]:
        settings = self._settings.pods
        with suppress(OSError, Refusal):
            if download:
                data = await download(settings.static_url, settings.static_url_headers, MAX_BYTES)
                pods, _ = read_pods(data, "staticPodURL", self._settings.node_name, "", lambda _: "")
                return [Manifest(pod, 0) for pod in pods]
        return []


@contextmanager
def _unless_it_is_an_outage() -> Iterator[None]:
    """One pod that the runtime cannot describe must not hold up the others."""
    try:
        yield
    except Unavailable:
        raise
    except RuntimeFailure:
        pass


def _folders(files: Files, directory: str) -> set[str]:
    names = files.names(directory) if files.info(directory) else []
    infos = ((name, files.info(f"{directory}/{name}", follow=False)) for name in names)
    return {name for name, info in infos if info and info.kind == "directory"}


def _contents(files: Files, folder: str) -> tuple[bool, tuple[str, ...]]:
    """Whether it is marked as ours, and the types of its volumes."""
    names = files.names(folder)
    groups = [f"{folder}/{group}" for group in ("volumes", "volumeDevices") if group in names]
    in_use = tuple(name for group in groups for name in files.names(group) if files.names(f"{group}/{name}"))
    return any(name.startswith(RECORD_NAME) for name in names), in_use
