"""Builds what hands out the machine's parts: device plugins, and the CPU, memory and topology managers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from nodeagent.agent.core import Core
from nodeagent.agent.dra import Dra
from nodeagent.agent.duties import Duties
from nodeagent.agent.seams import Seams
from nodeagent.devices.allocator import Aligner, unaligned
from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.pod_resources import AllocatableDescriber, Describer, PodResources
from nodeagent.devices.registration import RegistrationServer
from nodeagent.model.node_problems import typed_as
from nodeagent.model.pod import Pod
from nodeagent.pods.devices import DeviceAdmission, DeviceSetup
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.take_over.adopted import Adopted

if TYPE_CHECKING:
    from nodeagent.pods.topology.allocations import Allocations
    from nodeagent.topology.machine import Topology

TOPOLOGY_FILE = "topology.json"


@dataclass(frozen=True)
class Managers:
    """The CPU, memory and topology managers. The defaults are for when none has work."""

    hooks: tuple[PodHook, ...] = ()
    allocations: "Allocations | None" = None
    has_exclusive_cpus: Callable[[Pod], bool] = lambda _: False
    align: Aligner = unaligned
    describers: tuple[Describer, ...] = ()
    allocatable_describers: tuple[AllocatableDescriber, ...] = ()
    duties: Duties = field(default_factory=Duties)


@dataclass(frozen=True)
class Devices:
    checkpoint: DeviceCheckpoint
    setup: DeviceSetup
    admission: DeviceAdmission
    managers: Managers
    duties: Duties


async def build_devices(
    core: Core, seams: Seams, inventory: DeviceInventory, dra: Dra, adopted: Adopted
) -> Devices:
    settings, journal, manager, host = core.settings.value, core.journal, core.manager, seams.host
    checkpoint = DeviceCheckpoint(host, journal, settings.state_dir, seams.clock.boot_id)
    await checkpoint.load()
    for resource in sorted(checkpoint.resources):
        inventory.expect(resource)
    admission = DeviceAdmission(
        manager, inventory, checkpoint, seams.runtime, host, core.view, core.settings, journal
    )
    managers = Managers()
    if await _managers_have_work(core, seams):
        managers = await _build_managers(core, seams, inventory, checkpoint, admission, adopted)
    duties = Duties({"devices": admission.run, "device-grace": inventory.run}) + managers.duties
    server = None
    if sockets := seams.plugins:
        registration = RegistrationServer(settings.root_dir, inventory, sockets, host, journal)
        server = registration.server
        describers = managers.describers + dra.describers, managers.allocatable_describers
        lister = PodResources(
            manager.pods, inventory, checkpoint, core.settings, sockets, host, journal, *describers
        )
        duties += Duties(
            {"plugin-registration": registration.run, "pod-resources": lister.run},
            (typed_as("PluginProblem", lambda: [*registration.server.problems, *lister.server.problems]),),
        )
    setup = DeviceSetup(
        manager, inventory, checkpoint, managers.align, admission.recovered, server, core.view, journal
    )
    return Devices(checkpoint, setup, admission, managers, duties)


async def _managers_have_work(core: Core, seams: Seams) -> bool:
    """With every policy off, pods may still hold what an earlier run or a kubelet gave them."""
    settings = core.settings.value
    if settings.resource_managers.is_on:
        return True
    path = f"{settings.state_dir}/{TOPOLOGY_FILE}"
    with suppress(OSError):
        if await seams.host.offload_at(path, seams.host.files.info, path) is not None:
            return True
    if not settings.take_over:
        return False
    from nodeagent.pods.topology.checkpoint import kubelet_assignments

    return bool(await kubelet_assignments(seams.host, settings, core.journal))


async def _build_managers(
    core: Core,
    seams: Seams,
    inventory: DeviceInventory,
    devices: DeviceCheckpoint,
    device_admission: DeviceAdmission,
    adopted: Adopted,
) -> Managers:
    from nodeagent.pods.topology import reporting
    from nodeagent.pods.topology.allocations import Allocations
    from nodeagent.pods.topology.checkpoint import TopologyCheckpoint
    from nodeagent.pods.topology.cpusets import CpusetReconciler
    from nodeagent.pods.topology.follower import TopologyFollower
    from nodeagent.pods.topology.managers import ResourceManagers
    from nodeagent.pods.topology.metrics import ManagerMetrics
    from nodeagent.pods.topology.recovery import Recovery

    settings, journal, manager, view, host = (
        core.settings.value,
        core.journal,
        core.manager,
        core.view,
        seams.host,
    )
    follower = TopologyFollower(host, core.node, settings.resource_managers)
    await follower.read()
    checkpoint = TopologyCheckpoint(host, journal, f"{settings.state_dir}/{TOPOLOGY_FILE}")
    await checkpoint.load()
    books = Allocations(follower.topology, settings.resource_managers, checkpoint, inventory.offers, devices)
    metrics = ManagerMetrics(books)
    hook = ResourceManagers(
        books,
        metrics,
        CpusetReconciler(books.cpuset, seams.runtime, view, settings.root_dir),
        Recovery(adopted, manager, seams.runtime, view, host, settings, journal),
        follower.fault,
        (follower.is_known, device_admission.recovered),
        manager,
        view,
        settings,
        journal,
    )

    def topology_changed(topology: "Topology") -> None:
        books.set_topology(topology)
        manager.reconsider()

    if settings.resource_managers.is_on:
        core.registry.register(metrics)
    return Managers(
        (hook,),
        books,
        hook.has_exclusive_cpus,
        books.alignment,
        (partial(reporting.describe_container, books),),
        (partial(reporting.describe_allocatable, books),),
        Duties(
            {"resource-managers": hook.run, "topology": partial(follower.run, topology_changed)},
            (typed_as("ResourceManagerProblem", lambda: [*follower.problems(), *hook.problems()]),),
        ),
    )
