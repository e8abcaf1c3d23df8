"""Carries out a take-over, before the agent is built. It touches nothing that runs."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.kubelet_checkpoint import import_allocations
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Files, Host
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.context import PRIVATE_FOLDER
from nodeagent.pods.paths import RECORD_NAME
from nodeagent.pods.take_over.adopted import Adopted, AdoptedPod, adopted_file
from nodeagent.pods.take_over.plan import Adoption

_RETRY_SECONDS = 0.5


async def plan_when_possible(
    plan: Callable[[], Awaitable[list[Adoption]]], journal: Journal
) -> list[Adoption]:
    said = ""
    while True:
        try:
            return await plan()
        except RuntimeFailure as failure:
            if str(failure) != said:
                journal.warning(NODE, "RuntimeProblem", f"--take-over waits for the runtime: {failure}")
            said = str(failure)
        await asyncio.sleep(_RETRY_SECONDS)


async def adopt(
    plan: Sequence[Adoption], earlier: Adopted, host: Host, clock: Clock, settings: Settings, journal: Journal
) -> Adopted:
    """In such an order that a second try finishes one that was cut short. Raises Refusal."""
    for problem in filter(None, (each.obstacle or each.warning for each in plan)):
        journal.warning(NODE, "TakeOverWarning", str(problem))
    chosen = [each for each in plan if not each.obstacle]
    if not chosen:
        return earlier
    devices = DeviceCheckpoint(host, journal, settings.state_dir, clock.boot_id)
    await devices.load()
    devices.resources |= await import_allocations(
        devices, host, settings.root_dir, {each.pod.uid for each in chosen}
    )
    adopted = earlier | {each.pod.uid: _entry(each, earlier.get(each.pod.uid)) for each in chosen}
    remedy = "Check that disk. The pods run on, untended."
    if not (await devices.save() and await adopted_file(host, settings, journal).save(adopted)):
        raise Refusal(Problem("the take-over cannot be recorded", remedy, settings.state_dir))
    for each in chosen:
        try:
            await host.offload_at(each.pod.folder, _mark, host.files, each.pod.folder)
        except OSError as error:
            raise Refusal(Problem(f"cannot be marked: {error.strerror}", remedy, each.pod.folder)) from None
    running = sum(len(each.pod.running) for each in chosen)
    journal.normal(
        NODE, "TookOver", f"Adopted from the kubelet: pods {len(chosen)}, running containers {running}"
    )
    return adopted


def _entry(adoption: Adoption, earlier: AdoptedPod | None) -> AdoptedPod:
    ids = tuple(sandbox.id for sandbox in adoption.pod.listing.sandboxes)
    return AdoptedPod(ids, adoption.manifest_uid or (earlier.manifest_uid if earlier else ""))


def _mark(files: Files, folder: str) -> None:
    """A record from before the kubelet's turn would pass for current, so the pod's status replaces it."""
    files.make_directory(folder, PRIVATE_FOLDER)
    files.write(f"{folder}/{RECORD_NAME}.unsaved", b"", 0o600, durable=True)
    files.remove(f"{folder}/{RECORD_NAME}")
