"""--lock-file and --exit-on-lock-contention: taking turns with another kubelet."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import AsyncExitStack

from nodeagent.config.settings import Settings
from nodeagent.host.lock_file import on_contention, open_lock_file, try_lock
from nodeagent.host.seam import Host
from nodeagent.host.systemd_notify import notify
from nodeagent.model.problem import Problem, Refusal

_RETRY_SECONDS = 0.2  # a thread that waited in flock could not be stopped

log = logging.getLogger(__name__)


async def hold_lock_file(
    held: AsyncExitStack, host: Host, settings: Settings, stop: Callable[[], object]
) -> None:
    """Waits for as long as another has it. Raises Refusal."""
    path = settings.lock_file

    def give_way() -> None:
        log.warning("Another program has opened %s; exiting, as --exit-on-lock-contention asks", path)
        stop()

    try:
        descriptor = await host.offload_at(path, open_lock_file, path)
        held.callback(os.close, descriptor)
        if not await host.offload_at(path, try_lock, descriptor):
            log.warning("Waiting for the lock on %s, which another program holds ('lslocks' names it)", path)
            notify("STATUS=waiting for --lock-file")
            while not await host.offload_at(path, try_lock, descriptor):
                await asyncio.sleep(_RETRY_SECONDS)
    except OSError as error:
        remedy = "Name a file in a directory that exists and can be written."
        raise Refusal(
            Problem(f"cannot be locked: {error.strerror}", remedy, path, 0, "--lock-file")
        ) from None
    try:
        if settings.exit_on_lock_contention:
            held.enter_context(on_contention(descriptor, give_way))
    except OSError as error:
        remedy = "Raise fs.inotify.max_user_instances and max_user_watches."
        problem = Problem(
            f"cannot be watched: {error.strerror}", remedy, path, 0, "--exit-on-lock-contention"
        )
        raise Refusal(problem) from None
