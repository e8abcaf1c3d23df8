"""Says in the log why figures are missing: once for each spell, however often they are asked for."""

import logging
from collections.abc import Iterable

log = logging.getLogger(__name__)


class StatsWarnings:
    def __init__(self) -> None:
        self._open: set[str] = set()

    def make(self, key: str, what: str, cause: Exception) -> None:
        if key not in self._open:
            self._open.add(key)
            log.warning("%s: %s", what, str(cause) or "no answer in time")

    def keep_only(self, keys: Iterable[str]) -> None:
        """The others are over."""
        self._open.intersection_update(keys)
