"""Do the reservations and hard eviction thresholds fit the machine?"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from nodeagent.checks.finding import CheckResult
from nodeagent.config.settings import EVICTION_SIGNALS, Reservation, Settings
from nodeagent.config.syntax import count_cpus
from nodeagent.host.seam import MachineFacts
from nodeagent.model.problem import Problem
from nodeagent.model.quantity import format_bytes

CHECK = "reserved"
ONLINE_CPUS = Path("/sys/devices/system/cpu/online")


def reservation_findings(settings: Settings, facts: MachineFacts, disk: int | None) -> Iterator[CheckResult]:
    """`disk` is the capacity of the one that holds --root-dir, if it is known."""
    reserved = settings.cgroups.reserved
    amounts: list[tuple[str, int, int, Callable[[int], str]]] = [
        ("cpu", reserved.millicores, facts.cpus * 1000, "{}m".format),
        ("memory", reserved.memory, facts.memory, format_bytes),
        ("pid", reserved.pids, facts.max_pids, str),
    ]
    if disk is not None and settings.eviction.storage_limits:
        amounts.append(("ephemeral-storage", reserved.ephemeral_storage, disk, format_bytes))
    for resource, amount, capacity, show in amounts:
        threshold = settings.eviction.hard.get(EVICTION_SIGNALS.get(resource, ""))
        total = amount + (threshold.of(capacity) if threshold else 0)
        if total <= capacity:
            continue
        has = f"the disk of {settings.root_dir}" if resource == "ephemeral-storage" else "the machine"
        counting = f", counting the hard eviction threshold of {threshold.text}" if threshold else ""
        message = (
            f"the settings reserve {show(total)} of {resource}{counting}, and {has} has {show(capacity)}"
        )
        causes = [each for each in settings.reservations if each.resource == resource]
        causes.sort(key=lambda each: -each.amount.of(capacity))
        # A disk can be grown and a threshold reloaded while the agent manages the pods that run.
        # The kubelet does not weigh PIDs.
        is_fatal = amount > capacity and resource in ("cpu", "memory")
        problem = _problem(f"{message}, so none is left for pods", "Reserve less", causes)
        yield CheckResult(CHECK, "error" if is_fatal else "warning", problem)
    yield from _absent_cpus(settings)


def _absent_cpus(settings: Settings) -> Iterator[CheckResult]:
    with contextlib.suppress(OSError, ValueError):  # a machine that does not list them
        online = ONLINE_CPUS.read_text().strip() if settings.reserved_cpus else ""
        if online and count_cpus(f"{online},{settings.reserved_cpus}") > count_cpus(online):
            message = f"reserves the CPUs {settings.reserved_cpus}, and the machine has only {online}"
            causes = [each for each in settings.reservations if each.resource == "cpu"]
            yield CheckResult(CHECK, "warning", _problem(message, "Choose among those", causes))


def _problem(message: str, remedy: str, causes: list[Reservation]) -> Problem:
    """At the place of the first cause."""
    if not causes:
        return Problem(message, f"{remedy}.")
    first, *others = causes
    for other in others:
        place = f"{other.source}:{other.line}" if other.line else other.source
        remedy += f"; see also {other.field}: {other.amount.text} at {place}"
    return Problem(message, f"{remedy}.", first.source, first.line, first.field)
