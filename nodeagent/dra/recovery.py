"""Which pods' claims are still to be found out after a start, and who must wait for that."""

import asyncio
from collections.abc import Mapping

from nodeagent.dra.checkpoint import ClaimCheckpoint
from nodeagent.dra.claims import may_share
from nodeagent.model.pod import Pod


class ClaimRecovery:
    def __init__(self, checkpoint: ClaimCheckpoint) -> None:
        self._checkpoint = checkpoint
        self._has_begun = asyncio.Event()
        self._open: dict[str, tuple[Pod | None, asyncio.Event]] = {}  # by UID

    def begin(self, pods: Mapping[str, Pod | None]) -> None:
        """With every pod that may have claims, by UID. None is one whose spec is lost."""
        self._open = {uid: (pod, asyncio.Event()) for uid, pod in pods.items()}
        self._has_begun.set()

    def end(self, uid: str) -> None:
        self._open.pop(uid)[1].set()

    async def wait_for_all(self) -> None:
        """Until then, a device that looks free may not be."""
        await self._has_begun.wait()
        for _, ended in list(self._open.values()):
            await ended.wait()

    async def wait_for_users(self, holder: Pod) -> None:
        """Until all are known who use this pod's claims."""
        await self._has_begun.wait()
        if own := self._open.get(holder.uid):
            await own[1].wait()
        claims = self._checkpoint.claims_of(holder.uid)
        for other, ended in list(self._open.values()):
            if any(may_share(claim, holder, other) for claim in claims):
                await ended.wait()
