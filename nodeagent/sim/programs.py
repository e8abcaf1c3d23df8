"""What a simulated container does."""

import math
import posixpath
import re
from collections.abc import Sequence

from msgspec import Struct

_SHELLS = ("sh", "bash", "ash", "dash")
_STEP = re.compile(
    r"(?P<true>true)|(?P<false>false)|exit (?P<exit>\d{1,9})|sleep (?P<sleep>\d{1,9}(?:\.\d+)?)"
    r"|echo (?P<quote>['\"]?)(?P<echo>[^'\"$`<>|&]*)(?P=quote)"
)


class Behaviour(Struct, frozen=True):
    """Times are seconds since the container started, sizes are bytes, and growth is per second."""

    exit_after: float | None = None  # None: it runs for ever
    exit_code: int = 0
    start_error: str = ""  # if set, it cannot be started, as with a missing command
    stop_seconds: float | None = 0  # from SIGTERM until it exits with 0. None: it ignores the signal
    millicores: float = 5
    memory: int = 8 << 20  # it is OOM-killed on passing its limit
    memory_growth: float = 0
    written: int = 0  # to its writable layer. It stops writing once the disk is full
    write_growth: float = 0
    write_pause: float = math.inf  # the longest for which the disk lags behind that growth
    stored: int = 0  # in each of its CSI volumes, unless an earlier run has written there
    store_growth: float = 0
    healthy: bool = True  # whether probes, hooks and other execs succeed
    healthy_after: float = 0
    tells_checks_apart: bool = False  # hooks always pass, and liveness does not wait for `healthy_after`
    ports: tuple[int, ...] = ()  # empty: every port that no other container of the pod names
    output: tuple[str, ...] = ()  # lines logged as it starts


def guess(command: Sequence[str]) -> Behaviour:
    """Follows `true`, `false`, `exit N`, `sleep N` and `echo TEXT`, also as a script for `sh -c`.

    From the first step that is anything else, it runs for ever.
    """
    seconds, code = 0.0, 0
    output: list[str] = []
    for joint, text in _steps(command):
        if joint == "&&" and code:
            continue
        step = _STEP.fullmatch(" ".join(text.split()))
        if step is None:
            return Behaviour(output=tuple(output))
        code = int(step["exit"] or bool(step["false"])) % 256
        seconds += float(step["sleep"] or 0)
        if step["echo"] is not None:
            output.append(step["echo"])
        if step["exit"]:
            break
    return Behaviour(exit_after=seconds, exit_code=code, output=tuple(output))


def _steps(command: Sequence[str]) -> list[tuple[str, str]]:
    """Each simple command, with the operator before it."""
    program = posixpath.basename(command[0]) if command else ""
    if program in _SHELLS and len(command) > 2 and command[1] == "-c":
        parts = re.split(r"(;|&&|\n)", f";{command[2]}")[1:]
        return [(joint, text) for joint, text in zip(parts[::2], parts[1::2], strict=True) if text.strip()]
    return [(";", " ".join((program, *command[1:])))]
