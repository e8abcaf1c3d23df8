"""Lets steps begin only as fast as the machine gets through them.

Forty restarts at once take a minute each on two cores, and then probes time out and syncs are cut short.
"""

import os
import threading
import time
from pathlib import Path

_GLANCES, _PAUSE = 5, 0.06  # the last step needs about that long to show up as load
_LONGEST_WAIT = 3  # the load may be somebody else's


class Throttle:
    def __init__(self):
        self._turn = threading.Lock()
        self._room = 2 * len(os.sched_getaffinity(0))

    def wait(self):
        with self._turn:
            deadline, queues = time.monotonic() + _LONGEST_WAIT, []
            while time.monotonic() < deadline and not self._has_room(queues[-_GLANCES:]):
                time.sleep(_PAUSE)
                queues.append(_runnable())

    def _has_room(self, queues):
        return len(queues) == _GLANCES and sum(queues) / _GLANCES <= self._room


def _runnable():
    """Threads, without the one that asks."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
