"""Builds dynamic resource allocation. Its parts are imported when a claim or a driver first comes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

from nodeagent.agent.core import Core
from nodeagent.agent.duties import Duties, OnDemand
from nodeagent.agent.seams import Seams
from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.pod_resources import Describer
from nodeagent.dra.cluster import ClaimApi
from nodeagent.host.seam import Host
from nodeagent.model.node_problems import typed_as
from nodeagent.model.pod import Container, Pod
from nodeagent.model.pod_status import PodStatus
from nodeagent.plugins.registry import PluginHandler
from nodeagent.plugins.stubs import podresources_pb2 as pb
from nodeagent.pods.features.resource_claims import (
    EXTENDED_RESOURCE_GATE,
    GATE,
    NoResourceClaims,
    ResourceClaims,
)
from nodeagent.pods.hooks import PodHook

if TYPE_CHECKING:
    from nodeagent.dra.manager import ClaimManager

HEALTH_GATE, POD_RESOURCES_GATE = "ResourceHealthStatus", "KubeletPodResourcesDynamicResources"
STATE_FILE, KUBELETS_STATE_FILE = "claims.json", "dra_manager_state"


@dataclass(frozen=True)
class Dra:
    hook: PodHook  # it comes after the device plugins', and adds to their CDI devices
    claims: ResourceClaims | None = None
    handlers: dict[str, PluginHandler] = field(default_factory=dict)
    describers: tuple[Describer, ...] = ()
    duties: Duties = field(default_factory=Duties)


async def build_dra(
    core: Core,
    seams: Seams,
    api: ClaimApi | None,
    reported_status: Callable[[Pod], bytes],
    adopted: Collection[str],
) -> Dra:
    settings, host, pods, journal = core.settings.value, seams.host, core.manager, core.journal
    if api is None or GATE not in settings.gates:
        return Dra(NoResourceClaims(api is not None))
    path, kubelets_path = f"{settings.state_dir}/{STATE_FILE}", f"{settings.root_dir}/{KUBELETS_STATE_FILE}"

    def wake(uid: str) -> None:
        if worker := pods.workers.get(uid):
            worker.wake()

    def claim_manager() -> "ClaimManager":
        from nodeagent.dra.checkpoint import ClaimCheckpoint
        from nodeagent.dra.manager import ClaimManager

        checkpoint, extended = ClaimCheckpoint(host, journal, path), EXTENDED_RESOURCE_GATE in settings.gates
        return ClaimManager(
            api, checkpoint, reported_status, extended, pods.retry, wake, journal, core.registry
        )

    async def reconcile() -> NoReturn:
        from nodeagent.pods.features.claim_reconciler import ClaimReconciler

        await ClaimReconciler(
            claims.manager(), pods, adopted, kubelets_path, seams.runtime, core.view, host, settings, journal
        ).run()

    def describe(pod: Pod, container: Container, held: pb.ContainerResources) -> None:
        if claims.loaded:
            _describe(claims.loaded, pod, container, held)

    claims = ResourceClaims(claim_manager, core.view, settings)
    if await _may_exist(host, path):
        await claims.manager().checkpoint.load()
    duties = Duties(
        {"resource-claims": OnDemand(claims.is_needed, reconcile)},
        (typed_as("PluginProblem", claims.problems),),
    )
    if seams.plugins is None:
        return Dra(claims, claims, duties=duties)
    from nodeagent.dra.registration import DRA_PLUGIN, DraPluginHandler
    from nodeagent.dra.slices import SliceCleaner

    slices = SliceCleaner(api, seams.random, journal)
    handler = DraPluginHandler(claims.manager, slices, HEALTH_GATE in settings.gates, seams.plugins)
    describers = (describe,) if POD_RESOURCES_GATE in settings.gates else ()
    duties += Duties({"resource-slices": OnDemand(slices.has_work, slices.run)})
    return Dra(claims, claims, {DRA_PLUGIN: handler}, describers, duties)


def resource_health(
    core: Core, inventory: DeviceInventory, checkpoint: DeviceCheckpoint, dra: Dra
) -> Callable[[Pod, PodStatus], PodStatus] | None:
    """What adds the health of devices to a pod's status."""
    if HEALTH_GATE not in core.settings.value.gates:
        return None
    from nodeagent.pods.features.resource_health import ResourceHealthReporter

    return ResourceHealthReporter(core.manager, inventory, checkpoint, dra.claims).with_health


async def _may_exist(host: Host, path: str) -> bool:
    try:
        return await host.offload_at(path, host.files.info, path) is not None
    except OSError:
        return True


def _describe(manager: "ClaimManager", pod: Pod, container: Container, held: pb.ContainerResources) -> None:
    """As in the kubelet: all of a claim's devices, whichever request the container names."""
    order = {entry.name: index for index, entry in enumerate(pod.spec.resource_claims)}
    uses = manager.checkpoint.uses(pod.uid, container.name)
    for _, claim in sorted(uses, key=lambda each: order.get(each[0].alias, len(order))):
        entry = held.dynamic_resources.add(claim_name=claim.name, claim_namespace=claim.namespace)
        for driver, device in claim.devices():
            entry.claim_resources.add(
                driver_name=driver,
                pool_name=device.pool,
                device_name=device.name,
                cdi_devices=[pb.CDIDevice(name=name) for name in device.cdi_ids],
            )
