"""Lists sandboxes or containers, one by one where the runtime will not send them all in one message.

CRI has no paging, and a listing carries every annotation: 70 legal pods can pass containerd's 16 MiB.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, TooLarge, Unavailable
from nodeagent.cri.state import RuntimeContainer, Sandbox

Item = TypeVar("Item", Sandbox, RuntimeContainer)

Ask = Callable[[str, str], Awaitable[tuple[list[Item], Callable[[], int]]]]

_DIGITS = "0123456789abcdef"
_NO_SUCH_PREFIX = "0" * 24
_LONGEST_PREFIX = 12
_SMALLEST_ITEM = 64  # bytes: its ID alone

log = logging.getLogger(__name__)


class Lister(Generic[Item]):
    def __init__(
        self,
        kind: str,
        ask: Ask[Item],
        identify: Callable[[str], Awaitable[str]],
    ) -> None:
        """`ask(pod_uid, id)` lists with those filters, and can tell the answer's size.

        `identify(prefix)` gives the whole ID from a status call.
        """
        self._kind = kind
        self._ask: Ask[Item] = ask
        self._identify = identify
        self._ids: set[str] = set()  # those that may exist
        self._has_warned = False

    def note(self, ids: Iterable[str]) -> None:
        """Each spares a search."""
        self._ids.update(ids)

    async def one(self, item_id: str) -> Item | None:
        items, _ = await self._ask("", item_id)
        return next((item for item in items if item.id == item_id), None)

    async def all(self, pod_uid: str = "") -> list[Item]:
        earlier = set() if pod_uid else set(self._ids)
        try:
            items, _ = await self._ask(pod_uid, "")
        except TooLarge as refusal:
            self._warn(refusal)
            items = await self._one_by_one(pod_uid)
        self._ids -= earlier
        self.note(item.id for item in items)
        return items

    async def _one_by_one(self, pod_uid: str) -> list[Item]:
        asked = set(self._ids)
        items, size = await self._each(pod_uid, asked)
        try:
            return (await self._ask(pod_uid, ""))[0]
        except TooLarge as refusal:
            if refusal.size and refusal.size - size < _SMALLEST_ITEM:
                return items  # they add up to the whole
        return items + (await self._each(pod_uid, await self._search() - asked))[0]

    async def _each(self, pod_uid: str, ids: Iterable[str]) -> tuple[list[Item], int]:
        found, total = [], 0
        for item_id in ids:
            items, size = await self._ask(pod_uid, item_id)
            found += items
            total += size()
        return found, total

    async def _search(self) -> set[str]:
        """A status call takes the start of an ID, as crictl does, and fails otherwise if several share it."""
        found = set(self._ids)
        prefixes = [] if await self._is_shared(_NO_SUCH_PREFIX, found) else list(_DIGITS)
        while prefixes:
            prefix = prefixes.pop()
            if await self._is_shared(prefix, found) and len(prefix) < _LONGEST_PREFIX:
                prefixes += [prefix + digit for digit in _DIGITS]
        return found

    async def _is_shared(self, prefix: str, found: set[str]) -> bool:
        try:
            found.add(await self._identify(prefix))
        except (Unavailable, TimedOut):
            raise
        except RuntimeFailure as failure:
            return not isinstance(failure, RuntimeNotFound)
        return False

    def _warn(self, refusal: TooLarge) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "The runtime cannot list its %s in one message, so they are asked for one by one, which is "
                "slower: %s. Remove finished pods that have large annotations, or raise "
                "containerd's max_send_message_size or CRI-O's grpc_max_send_msg_size",
                self._kind,
                refusal,
            )
