"""What a container does, in the words that a scenario, a fleet's file and a pod's annotations share."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from nodeagent.config.spelling import quoted
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.section import Dice, Section

USAGE_KEYS = "cpu memory memoryGrowth disk diskGrowth"
VOLUME_KEYS = "volume volumeGrowth"
ENDING_KEYS = "runFor exitCode crashAfter"
HEALTH_KEYS = "readyAfter healthy"

Bounds = tuple[float, float]
Script = Mapping[str, Bounds]  # by key; what is not there stays as it is


def _lifetime(value: object) -> Bounds:
    return (math.inf, math.inf) if value == "forever" else units.between(units.duration)(value)


def _exit_code(value: object) -> Bounds:
    return (code := units.whole(0, 255)(value)), code


def _health(value: object) -> Bounds:
    if (word := str(value).lower()) not in ("true", "false"):
        raise ValueError(f"{quoted(value)} is neither true nor false; write one of those")
    return word == "true", word == "true"


PARSERS: dict[str, Callable[[object], Bounds]] = {  # each raises ValueError
    "cpu": units.between(units.millicores),
    "memory": units.between(units.size),
    "memoryGrowth": units.between(units.rate),
    "disk": units.between(units.size),
    "diskGrowth": units.between(units.rate),
    "volume": units.between(units.size),
    "volumeGrowth": units.between(units.rate),
    "runFor": _lifetime,
    "exitCode": _exit_code,
    "crashAfter": units.between(units.period),
    "readyAfter": units.between(units.duration),
    "healthy": _health,
}
_FIELDS: dict[str, tuple[str, Callable[[float], Any]]] = {  # in the order in which they apply
    "cpu": ("millicores", float),
    "memory": ("memory", int),
    "memoryGrowth": ("memory_growth", float),
    "disk": ("written", int),
    "diskGrowth": ("write_growth", float),
    "volume": ("stored", int),
    "volumeGrowth": ("store_growth", float),
    "crashAfter": ("exit_after", float),
    "runFor": ("exit_after", lambda seconds: None if math.isinf(seconds) else seconds),
    "exitCode": ("exit_code", int),
    "readyAfter": ("healthy_after", float),
    "healthy": ("healthy", bool),
}


def read_script(entry: Section) -> Script:
    if "crashAfter" in entry and "runFor" in entry:
        entry.refuse(("crashAfter",), "this is runFor with an exitCode of 1", "Keep one of the two.")
    return {key: entry.require(key, parse, "") for key, parse in PARSERS.items() if key in entry}


def scripted(usual: Behaviour, script: Script, dice: Dice) -> Behaviour:
    changes: dict[str, Any] = {"exit_code": 1} if "crashAfter" in script else {}
    for key, (field, convert) in _FIELDS.items():
        if key in script:
            changes[field] = convert(dice.within(key, script[key]))
    return replace(usual, **changes)
