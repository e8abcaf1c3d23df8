"""The one real program that a fleet's nodes run: the API server accepts no made-up key for a pod."""

import asyncio
import os
from collections.abc import Mapping, Sequence

from nodeagent.cluster.certificates.signing import KEY_TOOL
from nodeagent.host.children import Subprocesses
from nodeagent.sim.children import ChildMain

_AT_ONCE = 2  # for all nodes together


def key_maker() -> dict[str, ChildMain]:
    """To install on each node."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def make(arguments: Sequence[str], stdin: bytes, _: Mapping[str, str]) -> bytes:
        async with turns:
            return await Subprocesses().run_script(KEY_TOOL, *arguments, stdin=stdin)

    return {os.path.basename(KEY_TOOL): make}
