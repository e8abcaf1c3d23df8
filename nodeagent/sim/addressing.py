"""A simulated machine's IP addresses and resolver."""

from collections.abc import Iterable, Sequence

from nodeagent.waiting import Wakeup


class SimAddressing:
    """Set the attributes, then call `announce`."""

    def __init__(self, address: str) -> None:
        self.routed: Sequence[str] = (address,)
        self.assigned: Sequence[str] | None = None  # None: it has any address that it is asked about
        self.names: dict[str, Sequence[str] | OSError] = {}
        self._changed = Wakeup()

    def announce(self) -> None:
        self._changed.set()

    # The seam.

    def absent(self, addresses: Iterable[str]) -> list[str]:
        return [] if self.assigned is None else [each for each in addresses if each not in self.assigned]

    def spare(self) -> Sequence[str]:
        return self.assigned or ()

    def look_up(self, name: str) -> Sequence[str]:
        found = self.names.get(name, ())
        if isinstance(found, OSError):
            raise found
        return found

    async def pause(self, seconds: float) -> bool:
        return await self._changed.wait()
