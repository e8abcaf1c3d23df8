"""Builds what runs pods: the hooks in their order, the workers and the sync loop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from nodeagent.agent.cgroups import cgroup_duties
from nodeagent.agent.core import Core
from nodeagent.agent.devices import build_devices
from nodeagent.agent.dra import Dra, build_dra, resource_health
from nodeagent.agent.duties import Duties, Loop, ProblemSource
from nodeagent.agent.folders import NodeFolders
from nodeagent.agent.seams import Seams
from nodeagent.csi.cluster import StorageApi, VolumesHeld
from nodeagent.csi.layout import CsiLayout
from nodeagent.csi.on_demand import CSI_PLUGIN, Csi, CsiPluginHandler
from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.registration import DEVICE_PLUGIN, DevicePluginHandler
from nodeagent.dra.cluster import ClaimApi
from nodeagent.images.puller import ImagePuller
from nodeagent.images.service_accounts import ServiceAccounts
from nodeagent.model.caller import Reviewer
from nodeagent.model.event_causes import MountFailed
from nodeagent.model.node_problems import typed_as
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import PodStatus
from nodeagent.model.retry import EndedBackoff
from nodeagent.plugins.registry import PluginHandler, PluginRegistry
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.context import PodContexts
from nodeagent.pods.features.ephemeral_containers import EphemeralContainers
from nodeagent.pods.features.image_volumes import ImageVolumes
from nodeagent.pods.features.resource_claims import ResourceClaims
from nodeagent.pods.features.runtime_classes import RuntimeClasses
from nodeagent.pods.features.user_namespaces import UserNamespaces
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.lifecycle.executor import Executor
from nodeagent.pods.lifecycle.handlers import Handlers
from nodeagent.pods.lifecycle.health import HealthTracker
from nodeagent.pods.lifecycle.metrics import PodMetrics
from nodeagent.pods.lifecycle.observer import Observer
from nodeagent.pods.lifecycle.prober import Prober
from nodeagent.pods.lifecycle.record import PodRecord, PodRecorder, record_file
from nodeagent.pods.lifecycle.reporter import StatusReporter
from nodeagent.pods.lifecycle.resizing import Resizer
from nodeagent.pods.lifecycle.runner import StepRunner
from nodeagent.pods.lifecycle.starting import Starter
from nodeagent.pods.lifecycle.stopping import Stopper
from nodeagent.pods.lifecycle.worker import PodWorker
from nodeagent.pods.logs.rotation import LogRotator
from nodeagent.pods.manifests.source import ManifestReport, StaticPods
from nodeagent.pods.network import keep_pod_cidr
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.references import ReferenceCache
from nodeagent.pods.setup.pod_setup import PodSetup
from nodeagent.pods.setup.pull_secrets import PullSecrets
from nodeagent.pods.sync.admitter import Admitter
from nodeagent.pods.sync.loop import NewWorker, SyncLoop
from nodeagent.pods.sync.ownership import Leftovers, Ownership
from nodeagent.pods.sync.recall import recall_pods
from nodeagent.pods.take_over.adopted import Adopted, static_uids
from nodeagent.pods.take_over.inheritance import Inheritance
from nodeagent.pods.volumes import volume_hooks
from nodeagent.pods.volumes.iscsi import IscsiPlugin
from nodeagent.pods.volumes.meter import PathVolumeMeter
from nodeagent.pressure.admission import PressureAdmission
from nodeagent.waiting import Live, Wakeup

if TYPE_CHECKING:
    from nodeagent.csi.manager import VolumeManager
    from nodeagent.images.providers import CredentialProviders
    from nodeagent.images.verification import PullVerifier
    from nodeagent.pods.manifests.url_source import UrlPods
    from nodeagent.pods.topology.allocations import Allocations
    from nodeagent.pods.volumes.iscsi.manager import IscsiManager


@dataclass(frozen=True)
class Membership:
    """What being in a cluster adds. The defaults are a standalone node's."""

    references: ReferenceCache = field(default_factory=ReferenceCache)
    hooks: tuple[PodHook, ...] = ()
    reported_status: Callable[[Pod], bytes] = lambda _: b"{}"  # as the API server has it
    serving_pair: Live[str] = field(default_factory=lambda: Live(""))  # in PEM, issued by the cluster
    reviewer: Reviewer | None = None  # asks the cluster about callers
    service_accounts: ServiceAccounts | None = None
    storage: StorageApi | None = None
    claims: ClaimApi | None = None
    failing_calls: ProblemSource = list
    certificate_ends: Callable[[], dict[str, float | None]] = dict  # by kind; None while there is none
    duties: Duties = field(default_factory=Duties)


@dataclass(frozen=True)
class Pods:
    """The defaults are an observer's."""

    devices: DeviceInventory
    manifests: Callable[[], list[ManifestReport]] = list
    fault: Callable[[], str] = str  # why no pod can be synced
    root_dir_fault: Callable[[], str] = str
    duties: Duties = field(default_factory=Duties)
    csi: Csi | None = None
    end_backoffs: Callable[[str], list[EndedBackoff]] | None = None  # of the pod with this UID
    claims: ResourceClaims | None = None
    device_checkpoint: DeviceCheckpoint | None = None
    allocations: "Allocations | None" = None


async def build_pods(core: Core, seams: Seams, membership: Membership, adopted: Adopted) -> Pods:
    runtime, host, clock = seams.runtime, seams.host, seams.clock
    settings, node, view, journal, manager = core.settings, core.node, core.view, core.journal, core.manager
    inventory = DeviceInventory(node, clock, journal)
    if settings.value.mode == "observe":
        core.holds.sources_reported()
        return Pods(inventory)
    dra = await build_dra(core, seams, membership.claims, membership.reported_status, adopted)
    devices = await build_devices(core, seams, inventory, dra, adopted)
    cgroups = PodCgroups(host, settings, settings.value.cgroups.driver, devices.managers.has_exclusive_cpus)
    cgroups.follow(view)
    core.registry.register(cgroups.seconds)
    references = membership.references
    contexts = PodContexts(host, settings, node, view.info, cgroups, references)
    providers = await _credential_providers(core, seams, membership)
    verifier = _pull_verifier(core, seams)
    puller = ImagePuller(
        runtime, host, core.holds, settings, clock, journal, core.registry, providers, verifier
    )
    secrets = PullSecrets(references, journal)
    classes = RuntimeClasses(core.runtime_classes, runtime, view, settings, core.is_in_cluster)
    csi, volume_duties = await _build_volumes(core, seams, membership.storage, contexts)
    iscsi, iscsi_duties = await _build_iscsi(core, seams, membership.storage, contexts)
    for checked in (core.runtime_classes, core.conditions):
        checked.subscribe(manager.reconsider)
    inheritance = Inheritance(adopted, membership.reported_status, view, clock)
    manager.inherited.update(adopted)
    shutdown_hooks, shutdown_duties = _build_shutdown(core, seams)
    iptables_hooks, iptables_duties = _build_iptables(core, seams)
    hooks = (
        PressureAdmission(core.conditions, settings),  # as in the kubelet, the first reason to refuse a pod
        *shutdown_hooks,
        inheritance,
        references,
        *volume_hooks(contexts, seams.children, journal, csi, iscsi),
        EphemeralContainers(),
        *iptables_hooks,
        classes,
        *devices.managers.hooks,
        devices.setup,
        dra.hook,
        ImageVolumes(puller, secrets, view, settings),
        UserNamespaces(classes, runtime, view, host, settings, journal),  # after all that add mounts
        devices.admission,  # what the node cannot do is named before a device that may yet come
        *membership.hooks,
        cgroups,  # released first, since a stray process could go on using a volume or a device
    )
    setup = PodSetup(hooks, contexts, cgroups, journal, core.is_in_cluster)
    logs = LogRotator(runtime, host, settings, clock, journal)
    with_health = resource_health(core, inventory, devices.checkpoint, dra)
    new_worker = _worker_factory(core, seams, setup, puller, secrets, logs, with_health)
    static = StaticPods(seams.manifests, host, settings, clock, journal, core.registry)
    url = _url_pods(core, seams)

    def reports() -> list[ManifestReport]:
        return static.reports() + (url.reports() if url else [])

    def may_miss_a_manifest() -> bool:
        return static.has_rejected() or (url is not None and not url.is_known)

    sync = _build_sync_loop(core, seams, hooks, inheritance, new_worker, cgroups, may_miss_a_manifest)
    recalled = await sync.adopt(await recall_pods(host, settings.value, journal))
    static.remember([pod for pod in recalled if pod.is_static and not pod.is_from_url], static_uids(adopted))
    loops: dict[str, Loop] = {
        "manifests": partial(static.run, partial(core.sources.publish, "file"), sync.restart),
        "pods": sync.run,
        "pod-references": partial(references.run, setup.refresh),
        "logs": logs.run,
        "pod-cidr": partial(keep_pod_cidr, runtime, view, journal, core.pod_cidr),
    }
    duties = (
        Duties(loops, (typed_as("PodSyncProblem", sync.problems),))
        + devices.duties
        + dra.duties
        + volume_duties
        + iscsi_duties
        + shutdown_duties
        + cgroup_duties(core, host, cgroups)
        + iptables_duties
    )
    duties += _plugin_registry(core, seams, inventory, csi, dra)
    if verifier:
        duties += Duties({"pull-records": verifier.run})
    if providers:
        duties += Duties(problem_sources=(typed_as("CredentialProviderProblem", providers.problems),))
    if url:
        url.remember((pod for pod in recalled if pod.is_from_url), static_uids(adopted))
        fetching = partial(url.run, partial(core.sources.publish, "http"))
        duties += Duties({"manifest-url": fetching}, (typed_as("ManifestRejected", url.problems),))

    def end_backoffs(uid: str) -> list[EndedBackoff]:
        return [each for part in (manager, references, csi) if part for each in part.end_backoffs(uid)]

    pods = Pods(
        inventory,
        reports,
        sync.fault,
        duties=duties,
        csi=csi,
        end_backoffs=end_backoffs,
        claims=dra.claims,
        device_checkpoint=devices.checkpoint,
        allocations=devices.managers.allocations,
    )
    if settings.value.mode != "act":
        return pods
    folders = NodeFolders(host, settings.value, journal)
    await folders.check()
    duties += Duties({"folders": folders.run}, (typed_as("FolderProblem", lambda: folders.problems),))
    return replace(pods, root_dir_fault=lambda: folders.fault, duties=duties)


async def _credential_providers(
    core: Core, seams: Seams, membership: Membership
) -> "CredentialProviders | None":
    """Raises Refusal."""
    settings = core.settings.value
    if not settings.pulls.provider_config or settings.mode != "act":
        return None
    from nodeagent.images.provider_config import load_providers
    from nodeagent.images.providers import CredentialProviders

    config, accounts = await load_providers(seams.host, settings), membership.service_accounts
    return CredentialProviders(
        config, accounts, seams.children, seams.host, seams.clock, core.journal, core.registry
    )


def _pull_verifier(core: Core, seams: Seams) -> "PullVerifier | None":
    if not core.settings.value.pulls.verification_policy:
        return None
    from nodeagent.images.verification import PullVerifier

    return PullVerifier(seams.runtime, core.view, seams.host, core.settings.value, seams.clock, core.journal)


def _url_pods(core: Core, seams: Seams) -> "UrlPods | None":
    if seams.download is None:
        return None
    from nodeagent.pods.manifests.url_source import UrlPods

    return UrlPods(seams.download, seams.host, core.settings.value, seams.clock, core.journal)


def _build_shutdown(core: Core, seams: Seams) -> tuple[tuple[PodHook, ...], Duties]:
    if seams.logind is None or not (periods := core.settings.value.shutdown_periods):
        return (), Duties()
    from nodeagent.pods.shutdown import ShutdownManager

    shutdown = ShutdownManager(periods, seams.logind, core.is_shutting_down, core.manager, core.journal)
    return (shutdown,), Duties(
        {"shutdown": shutdown.run}, (typed_as("ShutdownUnprepared", shutdown.problems),)
    )


def _build_iptables(core: Core, seams: Seams) -> tuple[tuple[PodHook, ...], Duties]:
    if not core.settings.value.iptables_chains or core.settings.value.mode != "act":
        return (), Duties()
    from nodeagent.agent.iptables import IptablesChains

    chains = IptablesChains(seams.children, core.journal)
    return (chains,), Duties({"iptables": chains.run}, (typed_as("MachineWarning", chains.problems),))


def _worker_factory(
    core: Core,
    seams: Seams,
    setup: PodSetup,
    puller: ImagePuller,
    secrets: PullSecrets,
    logs: LogRotator,
    with_health: Callable[[Pod, PodStatus], PodStatus] | None,
) -> NewWorker:
    """What keeps no state is built once, for all pods."""
    runtime, host, clock = seams.runtime, seams.host, seams.clock
    settings, node, view, journal = core.settings, core.node, core.view, core.journal
    owner, metrics = settings.value.root_dir, PodMetrics(core.registry, core.probe_registry)
    handlers = Handlers(runtime, seams.network, journal, metrics)
    starter = Starter(runtime, view, host, setup, puller, secrets, handlers, node, journal, metrics)
    stopper = Stopper(runtime, host, setup, handlers, clock, journal, owner)
    resizer = Resizer(runtime, setup, journal)
    reporter = StatusReporter(view, node, settings, clock, journal, metrics, with_health)

    def new_worker(
        pod: Pod, record: PodRecord | None, turned: Callable[[PodWorker, bool], None]
    ) -> PodWorker:
        paths, wakeup = PodPaths.of(settings.value, pod.metadata), Wakeup()
        wake = wakeup.set  # not the worker's method: in a cycle, a removed pod's memory would be freed late
        health = HealthTracker(record.run_health() if record else None, clock, wake)
        executor = Executor(starter, stopper, resizer, setup, journal, paths)
        known = record.instances if record else ()
        return PodWorker(
            pod,
            record,
            turned,
            wakeup=wakeup,
            observer=Observer(runtime, host, clock, logs, owner, paths, known, view, wakeup),
            health=health,
            prober=Prober(handlers, core.is_in_cluster, clock, journal, metrics, health.probed),
            runner=StepRunner(executor, view, clock, journal, metrics, wake),
            recorder=PodRecorder(record_file(host, journal, paths.record), clock, record),
            reporter=reporter,
            view=view,
            node=node,
            settings=settings,
            clock=clock,
            journal=journal,
        )

    return new_worker


def _build_sync_loop(
    core: Core,
    seams: Seams,
    hooks: tuple[PodHook, ...],
    inheritance: Inheritance,
    new_worker: NewWorker,
    cgroups: PodCgroups,
    may_miss_a_manifest: Callable[[], bool],
) -> SyncLoop:
    ownership = Ownership(core.view, core.settings.value.root_dir)
    return SyncLoop(
        core.sources,
        core.manager,
        Admitter(hooks, ownership, core.node, core.settings, core.journal),
        ownership,
        Leftovers(ownership, core.sources, core.manager.workers, may_miss_a_manifest),
        inheritance,
        new_worker,
        cgroups,
        core.holds,
        core.view,
        core.node,
        core.settings,
        seams.clock,
        core.journal,
    )


async def _build_volumes(
    core: Core, seams: Seams, api: StorageApi | None, contexts: PodContexts
) -> tuple[Csi | None, Duties]:
    def failed_mounts(uid: str) -> list[tuple[MountFailed, float]]:
        backoffs = state.backoffs.values() if (state := core.manager.state_of(uid)) else ()
        return [(each.cause, each.retry_at) for each in backoffs if isinstance(each.cause, MountFailed)]

    meter = PathVolumeMeter(core.manager.admitted, failed_mounts, contexts, core.settings, seams.clock)
    core.volumes.reporters.append(meter)
    duties = Duties({"volume-stats": meter.run})
    if api is None:
        return None, duties

    def volume_manager() -> "VolumeManager":
        from nodeagent.csi.manager import VolumeManager

        return VolumeManager(
            api, core.manager.retry, seams.host, core.settings, seams.clock, core.journal, core.registry
        )

    core.volumes.reporters.append(csi := Csi(volume_manager, api))
    await csi.look_for_volumes(CsiLayout(core.settings.value.root_dir), seams.host)
    return csi, duties + Duties({"csi": csi.run}, (typed_as("VolumeProblem", csi.problems),))


async def _build_iscsi(
    core: Core, seams: Seams, api: StorageApi | None, contexts: PodContexts
) -> tuple[IscsiPlugin, Duties]:
    settings = core.settings.value

    def manager() -> "IscsiManager":
        from nodeagent.pods.volumes.iscsi.manager import IscsiManager

        return IscsiManager(
            api, core.manager.retry, seams.host, seams.children, settings, seams.clock, core.journal
        )

    plugin = IscsiPlugin(contexts, manager)
    if await plugin.finds_disks(settings.root_dir):
        return plugin, Duties({"iscsi": plugin.manager().recover})
    if api:
        api.iscsi_held.replace(VolumesHeld(is_complete=True))
    return plugin, Duties()


def _plugin_registry(
    core: Core, seams: Seams, inventory: DeviceInventory, csi: Csi | None, dra: Dra
) -> Duties:
    if (sockets := seams.plugins) is None:
        return Duties()
    handlers: dict[str, PluginHandler] = {DEVICE_PLUGIN: DevicePluginHandler(inventory, sockets)}
    if csi:
        handlers[CSI_PLUGIN] = CsiPluginHandler(csi, sockets)
    handlers |= dra.handlers
    registry = PluginRegistry(core.settings.value.root_dir, handlers, sockets, seams.host, core.journal)
    return Duties({"plugin-discovery": registry.run}, (typed_as("PluginProblem", lambda: registry.problems),))
