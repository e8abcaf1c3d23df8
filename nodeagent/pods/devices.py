"""Pods that ask for devices: whether they may start, what their containers get, and when that ends."""

import asyncio
import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NoReturn, TypeVar

from msgspec import structs

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound
from nodeagent.cri.requests import ContainerConfig, Device, Mount
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import RuntimeInfo
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.devices.allocator import Aligner, DeviceAllocator, Shortage
from nodeagent.devices.checkpoint import DEVICES_ANNOTATION, DeviceCheckpoint
from nodeagent.devices.inventory import GRACE_SECONDS, DeviceInventory, PluginResource
from nodeagent.devices.kubelet_checkpoint import import_allocations
from nodeagent.devices.plugin import ContainerEdits
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.causes import Rejected
from nodeagent.model.event import NODE
from nodeagent.model.peak import totals_at_each_start
from nodeagent.model.pod import Container, Pod
from nodeagent.model.problem import Refusal
from nodeagent.plugins.seam import PluginAway, PluginFailure
from nodeagent.plugins.serving import SocketServer
from nodeagent.pods.admission import Rejection
from nodeagent.pods.environment import Expander
from nodeagent.pods.errors import CONFIG_FAILED, SetupError, failing_as, require_cdi
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.manager import PodManager
from nodeagent.pods.resources import container_requests, in_start_order, pod_requests
from nodeagent.waiting import Live, Wakeup

REFUSED = "UnexpectedAdmissionError"  # the kubelet's reason for whatever goes wrong with devices
WAITING = "WaitingForDevices"
ALLOCATION_FAILED = "FailedDeviceAllocation"
RETRY_SECONDS, SAVE_RETRY_SECONDS = 2, 10
REGISTRATION_SECONDS = 10  # once they can register, for plugins whose names we do not know to do so
_CDI_ANNOTATION_PREFIX = "cdi.k8s.io/"

Placed = TypeVar("Placed", Mount, Device)


def _extended(requests: Mapping[str, int]) -> dict[str, int]:
    return {resource: count for resource, count in requests.items() if "/" in resource}


class DeviceAdmission(PodHook):
    """Keeps the checkpoint true to the pods that exist, and admits pods by it."""

    def __init__(
        self,
        manager: PodManager,
        inventory: DeviceInventory,
        checkpoint: DeviceCheckpoint,
        runtime: RuntimeReader,
        host: Host,
        view: RuntimeView,
        settings: Live[Settings],
        journal: Journal,
    ) -> None:
        self._host = host
        self._runtime, self._view, self._settings, self._journal = runtime, view, settings, journal
        self._reserved: dict[str, dict[str, int]] = {}  # by UID: how many of each resource
        self._manager = manager
        self._offers = inventory.offers
        self._checkpoint = checkpoint
        self._wakeup = Wakeup()
        self.recovered = asyncio.Event()  # until then, a device that looks free may not be
        self._offers.subscribe(self._wakeup.set)
        self._offers.subscribe(manager.reconsider)
        manager.subscribe(self._pod_changed)
        view.subscribe_to_pods(lambda uid, *_: self._pod_changed(uid))

    async def admit(self, pod: Pod) -> Rejection | None:
        wanted = _extended(pod_requests(pod.spec))
        if wanted and not self.recovered.is_set():
            return Rejection("", "Waiting to learn which devices are in use", lasting=False)
        obstacles = filter(None, (self._obstacle(pod, *each) for each in wanted.items()))
        return max(obstacles, key=lambda rejection: rejection.lasting, default=None)

    async def reserve(self, pod: Pod) -> None:
        if wanted := _extended(pod_requests(pod.spec)):
            self._reserved[pod.uid] = wanted

    async def unreserve(self, pod: Pod) -> None:
        self._reserved.pop(pod.uid, None)

    async def release(self, pod: Pod) -> None:
        await self._free(pod.uid)

    def _obstacle(self, pod: Pod, resource: str, count: int) -> Rejection | None:
        offer = self._offers.value.get(resource, PluginResource())
        if pod.is_static and offer.plugin is None:
            return _wait(f"No device plugin has registered {resource}. Start it, or correct the name.")
        if offer.is_withdrawn:
            return None  # no plugin owns it, so it is a plain number on the Node
        staying = [uid for uid in self._reserved if uid != pod.uid and self._manager.is_staying(uid)]
        held = {name for uid in staying for name in self._checkpoint.held_by(uid, resource)}
        # A pod is admitted before its devices are chosen.
        promised = sum(
            max(self._reserved[uid].get(resource, 0) - len(self._checkpoint.held_by(uid, resource)), 0)
            for uid in staying
        )
        healthy = set(offer.healthy)
        in_use = self._checkpoint.held(resource) - self._checkpoint.held_by(pod.uid, resource)
        if len(healthy - in_use) - promised >= count:
            return None
        free = max(len(healthy - held) - promised, 0)
        if free >= count:
            return _wait(f"Waiting for other pods to stop and give back {resource}.")
        facts = f"The pod requests {count} of {resource}, and {_describe_free(offer, free)}."
        if pod.is_static and (not offer.devices or len(offer.devices.keys() - held) - promised >= count):
            return _wait(f"{facts} It starts once enough are healthy.")
        figures = "Requested: {}, Available: {}".format(
            *_first_shortage(pod, resource, free) or (count, free)
        )
        fault = f"requested number of devices unavailable for {resource}. {figures}"
        if not healthy:
            fault = f"no healthy devices present; cannot allocate unhealthy devices {resource}"
        remedy = "Lower the request, remove a pod, or look at the plugin."
        return Rejection(REFUSED, f"{_allocate_failed(fault)} {facts} {remedy}")

    async def _free(self, uid: str) -> None:
        if self._checkpoint.free(uid):
            self._manager.reconsider()
            await self._checkpoint.save()

    async def run(self) -> NoReturn:
        await self._recover()
        await self._note_the_kubelets()
        self.recovered.set()
        self._manager.reconsider()
        while True:
            for uid in self._checkpoint.holders:
                if self._has_ended(uid):
                    await self._free(uid)
            self._checkpoint.resources = self._worth_remembering()
            is_saved = await self._checkpoint.save()
            await self._wakeup.wait(None if is_saved else SAVE_RETRY_SECONDS)

    def _pod_changed(self, uid: str) -> None:
        if uid in self._checkpoint.holders:
            self._wakeup.set()

    def _listed(self) -> dict[str, PodListing]:
        listing = self._view.listing.value
        return listing.pods if listing else {}

    def _has_ended(self, uid: str) -> bool:
        containers = self._listed().get(uid, PodListing()).containers
        return not self._manager.may_run(uid) and all(each.state == "exited" for each in containers)

    def _worth_remembering(self) -> frozenset[str]:
        """One that a pod still asks for stays, or after a restart that pod would start without it."""
        if not (offers := self._offers.value):
            return frozenset()
        asked = {
            name
            for uid, wanted in self._reserved.items()
            if self._manager.is_admitted(uid)
            for name in wanted
        }
        return frozenset(name for name, offer in offers.items() if name in asked or not offer.is_withdrawn)

    async def _recover(self) -> None:
        while True:
            await self._view.connected()
            try:
                for uid, listed in self._listed().items():
                    if self._may_hold_devices(uid, listed):
                        await self._read_annotations(uid, listed)
                return
            except RuntimeFailure as failure:
                message = f"Cannot read which devices containers hold: {failure}"
                self._journal.warning(NODE, "FailedDeviceRecovery", message)
                await asyncio.sleep(RETRY_SECONDS)

    async def _note_the_kubelets(self) -> None:
        """Its pods hold their devices though they are not adopted."""
        if uids := [uid for uid, pod in self._listed().items() if any(s.is_kubelets for s in pod.sandboxes)]:
            try:
                await import_allocations(self._checkpoint, self._host, self._settings.value.root_dir, uids)
            except Refusal as refusal:
                self._journal.warning(NODE, "FailedDeviceRecovery", str(refusal))

    def _may_hold_devices(self, uid: str, listed: PodListing) -> bool:
        if self._manager.known_pod(uid) and (view := self._manager.view(uid)):
            return not view.status.finished and bool(_extended(pod_requests(view.pod.spec)))
        return any(sandbox.owner == self._settings.value.root_dir for sandbox in listed.sandboxes)

    async def _read_annotations(self, uid: str, listed: PodListing) -> None:
        for name, container in {each.name: each for each in reversed(listed.containers)}.items():
            with contextlib.suppress(RuntimeNotFound):
                status = await self._runtime.container_status(container.id)
                self._checkpoint.recover(uid, name, status.annotations.get(DEVICES_ANNOTATION, "{}"))


def _first_shortage(pod: Pod, resource: str, free: int) -> tuple[int, int] | None:
    """The kubelet's figures: what the first container that falls short still needs, and what is left."""
    taken = 0
    for totals in totals_at_each_start(in_start_order(pod.spec, container_requests)):
        if (total := totals.get(resource, 0)) > free:
            return total - taken, free - taken
        taken = max(taken, total)
    return None


def _allocate_failed(fault: str) -> str:
    return f"Allocate failed due to {fault}, which is unexpected."  # the kubelet's words


def _wait(message: str) -> Rejection:
    return Rejection(WAITING, message, lasting=False)


def _describe_free(offer: PluginResource, free: int) -> str:
    if offer.plugin is None:
        return "its device plugin is not registered"
    return (
        f"{free} are free: the plugin lists {len(offer.devices)}, of which {len(offer.healthy)} are healthy"
    )


class DeviceSetup(PodHook):
    def __init__(
        self,
        manager: PodManager,
        inventory: DeviceInventory,
        checkpoint: DeviceCheckpoint,
        align: Aligner,
        recovered: asyncio.Event,
        registration: SocketServer | None,
        view: RuntimeView,
        journal: Journal,
    ) -> None:
        self._view = view
        self._journal = journal
        self._manager = manager
        self._offers = inventory.offers
        self._checkpoint = checkpoint
        self._recovered = recovered
        self._allocator = DeviceAllocator(inventory, checkpoint, align)
        self._registration = registration
        self._started_at = asyncio.get_running_loop().time()

    async def prepare(self, pod: Pod) -> None:
        for container in pod.spec.all_containers():
            for resource, count in _extended(container_requests(container)).items():
                await self._recovered.wait()
                await self._allocate(pod, container, resource, count)

    async def _allocate(self, pod: Pod, container: Container, resource: str, count: int) -> None:
        journal, subject = self._journal, pod.subject(container.name)
        if not (pod.is_static or await self._has_owner(resource)):
            journal.normal(subject, "NoDevicePlugin", f"No plugin owns {resource}, so it brings no device")
            return
        try:
            grant = await self._allocator.allocate(pod, container, resource, count)
        except (Shortage, PluginFailure) as failure:
            message = f"Cannot allocate {resource} to container {container.name}: {failure}"
            concern = f"Container {container.name} asks for {resource}."
            if not (pod.is_static or isinstance(failure, PluginAway) or self._has_sandbox(pod)):
                # As in the kubelet, so that its controller makes another. A static pod has none.
                self._manager.fail(
                    pod.uid, PodFailure(Rejected(REFUSED, f"{_allocate_failed(str(failure))} {concern}"))
                )
            raise SetupError(ALLOCATION_FAILED, message) from failure
        if grant:
            await self._checkpoint.save()
            journal.normal(subject, "DevicesAllocated", f"Allocated {resource}: {', '.join(grant.ids)}")

    async def _has_owner(self, resource: str) -> bool:
        """Only a plugin's silence, while it could register, shows that a resource is a plain number."""
        time = asyncio.get_running_loop().time
        overdue_at = time() + REGISTRATION_SECONDS + RETRY_SECONDS
        patience = GRACE_SECONDS if self._checkpoint.is_lost else REGISTRATION_SECONDS
        while not (resource in self._offers.value or self._checkpoint.held(resource)):
            since = max(self._started_at, self._registration.closed_until if self._registration else 0)
            if (left := since + patience - time()) <= 0:
                return False
            if time() >= overdue_at:
                why = f"a plugin has {patience} s to register it. Start its plugin, if it has one"
                if math.isinf(since):
                    why = "plugins cannot register. 'nodeagent status' says why"
                elif self._checkpoint.is_lost:
                    why = f"devices.json was lost, so {why}"
                raise SetupError(ALLOCATION_FAILED, f"Cannot tell yet whether {resource} is a device: {why}")
            await asyncio.sleep(min(left, 0.5))
        return True

    def _has_sandbox(self, pod: Pod) -> bool:
        state = self._manager.state_of(pod.uid)
        return bool(state and state.sandboxes)

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        pod, container = request.pod, request.container
        if not _extended(container_requests(container)):
            return config
        await self.prepare(pod)  # a plugin may have come since
        if not (grants := self._checkpoint.grants(pod.uid, container.name)):
            return config
        edits = {resource: grant.edits for resource, grant in grants.items() if grant.edits is not None}
        _require_cdi(edits, await self._view.connected())
        for resource, grant in grants.items():
            try:
                await self._allocator.pre_start(resource, grant)
            except PluginFailure as failure:
                raise SetupError(CONFIG_FAILED, f"Cannot prepare {resource}: {failure}") from failure
        mark = ContainerEdits(
            annotations={DEVICES_ANNOTATION: self._checkpoint.annotation(pod.uid, container.name)}
        )
        with failing_as(CONFIG_FAILED, ""):
            return _edited(config, container, [mark, *edits.values()])


def _require_cdi(edits: Mapping[str, ContainerEdits], runtime: RuntimeInfo) -> None:
    for resource, each in edits.items():
        if each.cdi_devices or any(key.startswith(_CDI_ANNOTATION_PREFIX) for key in each.annotations):
            require_cdi(resource, runtime)


def _edited(
    config: ContainerConfig, container: Container, edits: Sequence[ContainerEdits]
) -> ContainerConfig:
    """Where two set the same thing, the pod wins over plugins, and an earlier plugin over a later one."""
    env, annotations = config.env, config.annotations
    for each in edits:
        env, annotations = each.env | env, each.annotations | annotations
    taken = {mount.container_path for mount in config.mounts}
    mounts = _by_path((Mount(**structs.asdict(m)) for each in edits for m in each.mounts), taken)
    devices = _by_path((Device(**structs.asdict(d)) for each in edits for d in each.devices), set())
    expand = Expander(env).expand  # a command may refer to a plugin's variables
    return structs.replace(
        config,
        command=tuple(map(expand, container.command)),
        args=tuple(map(expand, container.args)),
        env=env,
        annotations=annotations,
        mounts=(*mounts, *config.mounts),
        devices=tuple(devices),
        cdi_devices=tuple(dict.fromkeys(name for each in edits for name in each.cdi_devices)),
    )


def _by_path(things: Iterable[Placed], taken: set[str]) -> Iterator[Placed]:
    for thing in things:
        if thing.container_path not in taken:
            taken.add(thing.container_path)
            yield thing
