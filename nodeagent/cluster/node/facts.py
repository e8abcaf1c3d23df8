"""Gathers what the Node's status is made of, and says when any of it has changed."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Callable
from typing import NoReturn

from nodeagent import KUBELET_VERSION
from nodeagent.cluster.node.api_node import NodeImage, NodeSwap, NodeSystemInfo
from nodeagent.cluster.node.status import NodeObservation, describe_images
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.state import Change
from nodeagent.cri.view import RuntimeView
from nodeagent.host.identity import first_text, machine_id, system_uuid
from nodeagent.host.seam import Host
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.node import Node
from nodeagent.waiting import Live, Wakeup

OUTAGE_SECONDS = 30  # a restart of the runtime must not taint the node
_FIRST_ANSWER_SECONDS = 5
_MACHINE_SECONDS = 300

log = logging.getLogger(__name__)


def describe_machine(host: Host, boot_id: str) -> NodeSystemInfo:
    """Blocks."""
    files, facts = host.files, host.machine.facts
    release = first_text(files, "/etc/os-release", "/usr/lib/os-release")
    name = re.search(r"^PRETTY_NAME=(.*)", release, re.MULTILINE)
    return NodeSystemInfo(
        machine_id=machine_id(files),
        system_uuid=system_uuid(files),
        boot_id=boot_id,
        kernel_version=facts.kernel,
        os_image=name[1].strip("\"' \r") if name else "Linux",
        operating_system="linux",
        architecture=facts.architecture,
        kubelet_version=KUBELET_VERSION,
        kube_proxy_version="",
        swap=NodeSwap(facts.swap) if facts.swap else None,
    )


class NodeFacts:
    def __init__(
        self,
        machine: NodeSystemInfo,
        node: Live[Node],
        pressure: Live[dict[str, ThresholdCrossed]],
        is_shutting_down: Live[bool],
        runtime: Runtime,
        view: RuntimeView,
        settings: Live[Settings],
    ) -> None:
        self._machine, self._node, self._pressure = Live(machine), node, pressure
        self._runtime, self._view, self._settings = runtime, view, settings
        self._is_shutting_down, self._fault = is_shutting_down, view.liveness.fault
        self._is_out = Live(False)  # the fault has lasted OUTAGE_SECONDS
        self._images: Live[tuple[NodeImage, ...] | None] = Live(None)
        self._listed = asyncio.Event()
        self._images_changed, self._fault_changed = Wakeup(), Wakeup()
        view.subscribe(self._hint)
        self._fault.subscribe(self._fault_changed.set)

    def subscribe(self, listener: Callable[[], None]) -> None:
        for source in (
            self._machine,
            self._node,
            self._pressure,
            self._view.info,
            self._fault,
            self._is_out,
            self._is_shutting_down,
            self._images,
        ):
            source.subscribe(listener)

    async def settled(self) -> None:
        """Gives the runtime a moment to answer, so that a restart of the agent does not show as NotReady."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
                await self._listed.wait()

    def observe(self) -> NodeObservation:
        info, port = self._view.info.value, self._settings.value.server.port
        # Only good news is kept through a brief outage: what was wrong may have been mended meanwhile.
        was_well = info is not None and info.ready and info.network_ready
        outage = "" if was_well and not self._is_out.value else self._fault.value
        return NodeObservation(
            self._node.value,
            self._machine.value,
            port,
            info,
            outage,
            self._pressure.value,
            self._images.value,
            self._is_shutting_down.value,
        )

    async def follow_outages(self) -> NoReturn:
        async def until(has_fault: bool) -> None:
            while bool(self._fault.value) != has_fault:
                await self._fault_changed.wait()

        while True:
            try:
                async with asyncio.timeout(OUTAGE_SECONDS):
                    await until(has_fault=False)
            except TimeoutError:
                self._is_out.replace(True)
                await until(has_fault=False)
            self._is_out.replace(False)
            await until(has_fault=True)

    async def follow_machine(self, host: Host, boot_id: str) -> NoReturn:
        """An upgrade of the system changes its name without a reboot."""
        while True:
            await asyncio.sleep(_MACHINE_SECONDS)
            self._machine.replace(await host.offload(describe_machine, host, boot_id))

    async def follow_images(self) -> NoReturn:
        complaint = ""
        while True:
            await self._view.connected()
            settings = self._settings.value.cluster
            try:
                self._images.replace(describe_images(await self._runtime.images(), settings.max_images))
                complaint = ""
            except RuntimeFailure as failure:
                if complaint != str(failure):
                    complaint = str(failure)
                    log.warning("The Node's list of images stays as it was: %s", complaint)
                self._images_changed.set()
            self._listed.set()
            await asyncio.sleep(settings.status_check_period)  # many pulls make one patch
            await self._images_changed.wait()

    def _hint(self, change: Change) -> None:
        if change.topic == "images":
            self._images_changed.set()
