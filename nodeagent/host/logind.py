"""The seam to systemd-logind, which announces a shutdown and waits for those who hold a lock."""

from typing import Protocol


class Logind(Protocol):
    """Each call may raise OSError. After one has, `connect` begins afresh."""

    async def connect(self, seconds: int) -> float:
        """Ask that a shutdown wait for so long. Returns for how long it will."""

    async def inhibit(self) -> None:
        """Take the lock that delays a shutdown."""

    def release(self) -> None: ...

    async def next_announcement(self) -> bool:
        """True when a shutdown begins, and False when it is called off."""

    def close(self) -> None:
        """Releases the lock too."""
