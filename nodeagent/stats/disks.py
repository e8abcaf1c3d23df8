"""The disks of the filesystem layout, measured."""

import asyncio

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.host.seam import Disk, Host
from nodeagent.images.layout import LayoutFinder, disk_at
from nodeagent.stats.sample import Disks

PATIENCE_SECONDS = 2.0


async def measure_disks(layouts: LayoutFinder, host: Host, with_usage: bool = False) -> Disks:
    """Raises RuntimeFailure or OSError."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        layout = await layouts.find(with_usage)
        paths = (layout.node_path, layout.image_path, layout.container_path, layout.content_path)
        disks = {path: await disk_at(host, path) for path in dict.fromkeys(paths) if path}
    images, content = disks[layout.image_path], disks.get(layout.content_path)
    separate = content if content and content.device != images.device else None
    return Disks(layout, disks[layout.node_path], images, disks[layout.container_path], separate)


async def known_disks(
    layouts: LayoutFinder, host: Host, root_dir: str, with_usage: bool = False
) -> tuple[Disks | None, Disk | None]:
    """All of them, and the root directory's, which the runtime's disks cannot take with them.

    `nodeagent status` and image collection say why one is missing.
    """
    try:
        disks = await measure_disks(layouts, host, with_usage)
        return disks, disks.node
    except (RuntimeFailure, OSError):
        pass
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return None, await disk_at(host, root_dir)
    except OSError:
        return None, None
