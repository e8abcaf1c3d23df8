"""What a pod's worker asks of the node before it calls the runtime, and after. It runs the hooks."""

from collections.abc import Sequence
from functools import partial

from nodeagent.cri.requests import ContainerConfig, Dns, LinuxResources, SandboxConfig
from nodeagent.cri.state import Image
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.pod import Container, Pod
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.context import PodContext, PodContexts
from nodeagent.pods.errors import (
    CLEANUP_FAILED,
    CONFIG_FAILED,
    SANDBOX_FAILED,
    Job,
    attempt_all,
    each_despite_mounts,
    failing_as,
)
from nodeagent.pods.hooks import ContainerRequest, PodHook, overriding
from nodeagent.pods.setup import dns
from nodeagent.pods.setup.container import container_config, make_container_files, resources_for
from nodeagent.pods.setup.sandbox import sandbox_config
from nodeagent.pods.volumes.folders import home_removal, log_removals, make_log_folder
from nodeagent.pods.volumes.plugin import cannot_mount
from nodeagent.waiting import uninterrupted


class PodSetup:
    """Every call is safe to repeat. It raises SetupError, or what a hook's call to the runtime does."""

    def __init__(
        self,
        hooks: Sequence[PodHook],
        contexts: PodContexts,
        cgroups: PodCgroups,
        journal: Journal,
        is_in_cluster: bool = False,
    ) -> None:
        self._hooks = hooks
        self._contexts = contexts
        self._host = contexts.host
        self._cgroups = cgroups
        self._journal = journal
        self._told_of_dns = False
        self._is_in_cluster = is_in_cluster

    async def prepare(self, pod: Pod) -> None:
        await each_despite_mounts(partial(hook.prepare, pod) for hook in self._hooks)

    async def make_log_folder(self, pod: Pod) -> None:
        """Just before its sandbox."""
        await uninterrupted(make_log_folder(self._contexts.of(pod)))

    async def refresh(self, pod: Pod) -> bool:
        """Bring the files that we put in its volumes up to date. False if trying again may help."""
        failures = [failure for hook in self._hooks for failure in await hook.refresh(pod)]
        for failure in failures:
            self._journal.warning(pod.subject(), failure.reason, failure.cause)
        return not any(isinstance(failure.__cause__, OSError) for failure in failures)

    async def resize(self, pod: Pod) -> None:
        with failing_as("ResizeError", "cannot change the pod's cgroup"):
            await self._cgroups.ensure(pod)

    @property
    def has_pod_cgroups(self) -> bool:
        return self._cgroups.is_enabled

    async def memory_usage(self, pod: Pod) -> int | None:
        with failing_as("ResizeError", "cannot read the pod's cgroup"):
            usage = await self._host.offload(self._host.usage.cgroup_usage, self._cgroups.parent(pod))
        return (usage.memory_usage or usage.working_set) if usage else None

    async def container_resources(self, pod: Pod, container: Container) -> LinuxResources:
        resources = await self._host.offload(resources_for, self._contexts.of(pod), container)
        for hook in self._hooks:
            resources = hook.resources(pod, container, resources)
        return resources

    async def sandbox_config(self, pod: Pod, attempt: int) -> SandboxConfig:
        with failing_as(SANDBOX_FAILED, ""):
            resolver = await self._dns(self._contexts.of(pod))
            config = sandbox_config(self._contexts.of(pod), attempt, resolver)
        for hook in self._hooks:
            config = await hook.sandbox(pod, config)
        return config

    async def container_config(
        self,
        pod: Pod,
        container: Container,
        sandbox: SandboxConfig,
        image: Image,
        attempt: int,
        pod_ips: Sequence[str],
        annotations: dict[str, str],
    ) -> ContainerConfig:
        """Call it after `prepare`, just before each creation: it binds sub-paths anew."""
        self._require_volumes(pod, container)
        await self._contexts.references.prepare(pod)
        with failing_as(CONFIG_FAILED, ""):
            context = self._contexts.of(pod)
            config, has_secrets = await container_config(
                context, container, image, attempt, pod_ips, annotations
            )
        request = ContainerRequest(pod, container, sandbox, has_secrets)
        for hook in self._hooks:
            config = await hook.container(request, config)
        with failing_as(CONFIG_FAILED, ""):
            await uninterrupted(make_container_files(context, container, attempt, pod_ips))
        return config

    async def release(self, pod: Pod) -> None:
        """The pod has finished for good and its sandbox is stopped. Logs and termination messages stay."""
        async with self._contexts.volume_lock(pod.uid):
            await attempt_all(self._releases(pod))

    async def remove(self, pod: Pod) -> None:
        """All that is left of a pod of ours, once the runtime has none of it."""
        releases, paths = self._releases(pod), self._contexts.paths(pod)
        async with self._contexts.volume_lock(pod.uid):
            await attempt_all([*releases, *log_removals(self._host, paths, pod)])
            await attempt_all([home_removal(self._host, paths)])

    def _releases(self, pod: Pod) -> list[Job]:
        with failing_as(CLEANUP_FAILED, "cannot clean up after the pod"):
            self._contexts.paths(pod)  # refuses a name that would lead elsewhere
        releasing = overriding(PodHook.release, reversed(self._hooks))
        return [("clean up after the pod", partial(hook.release, pod)) for hook in releasing]

    def _require_volumes(self, pod: Pod, container: Container) -> None:
        volumes = {volume.name: volume for volume in pod.spec.volumes}
        for asked in container.volume_uses():
            with failing_as(CONFIG_FAILED, cannot_mount(asked)):
                if asked.name not in volumes:
                    raise ValueError("the pod has no such volume; add it to spec.volumes")
                if not any(hook.serves(volumes[asked.name]) for hook in self._hooks):
                    raise ValueError("its type is not supported; docs/volumes.md lists those that are")

    async def _dns(self, context: PodContext) -> Dns:
        pod, settings = context.pod, context.settings.pods
        if settings.resolv_conf and pod.spec.dns_policy != "None":
            with failing_as(SANDBOX_FAILED, "cannot read the node's resolvConf"):
                content = await self._host.offload_at(
                    settings.resolv_conf, self._host.files.read, settings.resolv_conf, dns.MAX_RESOLV_CONF
                )
            node = dns.parse_resolv_conf(content)
        else:
            node = dns.local_resolver(context.node.ips)
        if dns.wants_cluster_dns(pod.spec) and not (settings.cluster_dns or self._told_of_dns):
            self._told_of_dns = True
            # Said of the node, and so said once: without a cluster it is true of nearly every pod.
            message = "clusterDNS is not set, so pods with dnsPolicy ClusterFirst use the node's resolver"
            self._journal.normal(NODE, "MissingClusterDNS", message)
        if self._is_in_cluster and dns.wants_cluster_dns(pod.spec) and not settings.cluster_dns:
            message = (
                "clusterDNS is not set, so the pod uses the node's resolver and finds no Service by name"
            )
            self._journal.normal(pod.subject(), "MissingClusterDNS", message)
        resolver, warnings = dns.within_limits(dns.pod_dns(pod, settings, node))
        for warning in warnings:
            self._journal.warning(pod.subject(), "DNSConfigForming", warning)
        return resolver
