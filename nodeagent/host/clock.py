"""The Clock seam. Sleeping is asyncio's job: the loop's time runs with `monotonic`."""

import time
from pathlib import Path
from typing import Protocol


class Clock(Protocol):
    @property
    def boot_id(self) -> str: ...

    def wall(self) -> float:
        """Seconds since the epoch. It can jump, so it is for showing, not for deciding."""

    def monotonic(self) -> float:
        """Seconds since boot. Comparable between processes that saw the same boot ID."""


class SystemClock:
    def __init__(self) -> None:
        self.boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def wall(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()
