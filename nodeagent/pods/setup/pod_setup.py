"""What a pod's worker asks of the node before it calls the runtime, and after."""

import asyncio
from collections.abc import Sequence
from functools import partial
from weakref import WeakValueDictionary

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import ContainerConfig, Dns, LinuxResources, SandboxConfig
from nodeagent.cri.state import Image, RuntimeInfo
from nodeagent.host.seam import Host
from nodeagent.images.credentials import Keyring
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.node import Node
from nodeagent.model.pod import Container, Metadata, Pod
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.references import ReferenceCache
from nodeagent.pods.setup import dns
from nodeagent.pods.setup.container import container_config, resources_for
from nodeagent.pods.setup.errors import failing_as
from nodeagent.pods.setup.mounts import CONFIG_FAILED
from nodeagent.pods.setup.pull_secrets import read_pull_secrets
from nodeagent.pods.setup.sandbox import sandbox_config
from nodeagent.pods.setup.teardown import CLEANUP_FAILED, Job, Teardown, attempt_all
from nodeagent.pods.setup.volume_manager import MOUNT_FAILED, VolumeManager
from nodeagent.pods.volumes.site import PRIVATE_FOLDER, PodContext
from nodeagent.waiting import Live

FOLDERS_FAILED = "FailedToMakePodDataDirectories"
SANDBOX_FAILED = "FailedCreatePodSandBox"
_MAX_RESOLV_CONF = 1 << 20


class PodSetup:
    """Every call is safe to repeat, and raises only SetupError."""

    def __init__(
        self,
        host: Host,
        settings: Live[Settings],
        node: Live[Node],
        info: Live[RuntimeInfo | None],
        cgroups: PodCgroups,
        journal: Journal,
    ) -> None:
        self._host = host
        self._settings = settings
        self._node = node
        self._info = info
        self._cgroups = cgroups
        self._journal = journal
        self._told_of_dns = False
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.supplier = ReferenceCache()  # a cluster puts its own here

    async def prepare(self, pod: Pod) -> None:
        """Folders, volumes and the cgroup. Never wipes a volume."""
        await self.supplier.gather(pod)
        with failing_as(FOLDERS_FAILED, "cannot make the pod's folder"):
            volumes = self._volumes(pod)
            await self._host.offload_at(volumes.site.paths.home, _make_folders, volumes.site)
        with failing_as(FOLDERS_FAILED, "cannot make the pod's log folder"):
            await self._host.offload_at(volumes.site.paths.logs, _make_log_folder, volumes.site)
        await volumes.set_up()
        with failing_as("FailedToCreatePodContainer", "cannot make the pod's cgroup"):
            await self._cgroups.ensure(pod)

    async def refresh(self, pod: Pod) -> bool:
        """Bring the files that we put in its volumes up to date. False if trying again may help."""
        failures = await self._volumes(pod).refresh()
        for failure in failures:
            self._journal.warning(pod.subject(), failure.reason, failure.message)
        return not any(isinstance(failure.__cause__, OSError) for failure in failures)

    async def pull_secrets(self, pod: Pod) -> Sequence[Keyring]:
        """Those that can be used: the image may need none of the others."""
        if not pod.spec.image_pull_secrets:
            return ()
        await self.supplier.gather(pod)
        keyrings, faults = read_pull_secrets(pod, self.supplier.supplies(pod))
        for fault in faults:
            self._journal.warning(pod.subject(), "FailedToRetrieveImagePullSecret", fault)
        return keyrings

    async def resize(self, pod: Pod) -> None:
        with failing_as("ResizeError", "cannot change the pod's cgroup"):
            await self._cgroups.ensure(pod)

    async def container_resources(self, pod: Pod, container: Container) -> LinuxResources:
        return await self._host.offload(resources_for, self._site(pod), container)

    async def sandbox_config(self, pod: Pod, attempt: int) -> SandboxConfig:
        resolver = await self._dns(pod)
        with failing_as(SANDBOX_FAILED, ""):
            return sandbox_config(self._site(pod), attempt, resolver)

    async def container_config(
        self,
        pod: Pod,
        container: Container,
        image: Image,
        attempt: int,
        pod_ips: Sequence[str],
        annotations: dict[str, str],
    ) -> ContainerConfig:
        """Call it after `prepare`, just before each creation: it binds sub-paths anew."""
        await self.supplier.gather(pod)
        with failing_as(CONFIG_FAILED, ""):
            return await container_config(self._volumes(pod), container, image, attempt, pod_ips, annotations)

    async def release(self, pod: Pod) -> None:
        """The pod has finished for good and its sandbox is stopped. Logs and termination messages stay."""
        await self._clean_up(pod.metadata, entirely=False)

    async def remove(self, metadata: Metadata) -> None:
        """All that is left of a pod of ours, once the runtime has none of it."""
        await self._clean_up(metadata, entirely=True)

    def say_stale(self, pod: Pod, message: str) -> None:
        """Something that its volumes or variables come from cannot be kept current."""
        self._journal.warning(pod.subject(), MOUNT_FAILED, message)

    def _volumes(self, pod: Pod) -> VolumeManager:
        return VolumeManager(partial(self._site, pod), self._lock_of(pod.uid))

    def _lock_of(self, uid: str) -> asyncio.Lock:
        """A refresh comes at any time."""
        return self._locks.setdefault(uid, asyncio.Lock())

    def _site(self, pod: Pod) -> PodContext:
        settings = self._settings.value
        paths, cgroup = PodPaths.of(settings, pod.metadata), self._cgroups.parent(pod)
        supplies = self.supplier.supplies(pod)
        return PodContext(
            self._host, settings, self._node.value, self._info.value, pod, paths, cgroup, supplies
        )

    async def _clean_up(self, metadata: Metadata, entirely: bool) -> None:
        with failing_as(CLEANUP_FAILED, "cannot clean up after the pod"):
            teardown = Teardown(self._host, PodPaths.of(self._settings.value, metadata))
        # First, since a stray process could go on writing to a volume.
        cgroup: Job = ("remove the pod's cgroup", partial(self._cgroups.remove, metadata.uid))
        async with self._lock_of(metadata.uid):
            await attempt_all([cgroup, *teardown.of_volumes(), *(teardown.of_logs() if entirely else ())])
            if entirely:
                await attempt_all(teardown.of_home())

    async def _dns(self, pod: Pod) -> Dns:
        settings = self._settings.value.pods
        if settings.resolv_conf and pod.spec.dns_policy != "None":
            with failing_as(SANDBOX_FAILED, "cannot read the node's resolvConf"):
                content = await self._host.offload_at(
                    settings.resolv_conf, self._host.files.read, settings.resolv_conf, _MAX_RESOLV_CONF
                )
            node = dns.parse_resolv_conf(content)
        else:
            node = dns.local_resolver(self._node.value.ips)
        if dns.wants_cluster_dns(pod.spec) and not (settings.cluster_dns or self._told_of_dns):
            self._told_of_dns = True
            # Said of the node, and so said once: without a cluster it is true of nearly every pod.
            message = "clusterDNS is not set, so pods with dnsPolicy ClusterFirst use the node's resolver"
            self._journal.normal(NODE, "MissingClusterDNS", message)
        resolver, warnings = dns.within_limits(dns.pod_dns(pod, settings, node))
        for warning in warnings:
            self._journal.warning(pod.subject(), "DNSConfigForming", warning)
        return resolver


def _make_folders(site: PodContext) -> None:
    for folder in (site.paths.home, site.paths.volumes, site.paths.plugins):
        site.host.files.make_directory(folder, PRIVATE_FOLDER)


def _make_log_folder(site: PodContext) -> None:
    site.host.files.make_directory(site.settings.logs.directory, PRIVATE_FOLDER)
    site.host.files.make_directory(site.paths.logs)
