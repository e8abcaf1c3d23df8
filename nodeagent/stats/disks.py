"""The disks of the filesystem layout, measured."""

import asyncio
import logging

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.host.seam import Files, Host
from nodeagent.images.layout import Layout, LayoutFinder
from nodeagent.stats.sample import Disks

PATIENCE_SECONDS = 2.0

log = logging.getLogger(__name__)


async def measure_disks(layouts: LayoutFinder, host: Host) -> Disks:
    """Raises RuntimeFailure or OSError."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        return await host.offload(_measure, await layouts.find(), host.files)


async def disks_if_known(layouts: LayoutFinder, host: Host) -> Disks | None:
    try:
        return await measure_disks(layouts, host)
    except (RuntimeFailure, OSError) as error:
        log.debug("cannot measure the disks: %r", error)
        return None


def _measure(layout: Layout, files: Files) -> Disks:
    paths = (layout.node_path, layout.image_path, layout.container_path, layout.content_path)
    disks = {path: files.disk(path) for path in set(paths) if path}
    images, content = disks[layout.image_path], disks.get(layout.content_path)
    separate = content if content and content.device != images.device else None
    return Disks(layout, disks[layout.node_path], images, disks[layout.container_path], separate)
