"""The `devices` of a group in a fleet's file, held to what the API server accepts in a ResourceSlice."""

import re

from nodeagent.cluster.api.seam import Json
from nodeagent.config.spelling import quoted
from nodeagent.config.syntax import is_label_key
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.section import Section

MAX_DEVICES = 128  # of one ResourceSlice
MAX_PROPERTIES = 32  # attributes and capacities of one device
_MAX_TEXT = 64  # bytes
_NUMBER, _WORD = "(0|[1-9][0-9]*)", "[0-9A-Za-z-]+"
_PRERELEASE = f"({_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = rf"{_NUMBER}(\.{_NUMBER}){{2}}(-{_PRERELEASE}(\.{_PRERELEASE})*)?(\+{_WORD}(\.{_WORD})*)?"


def read_devices(group: Section) -> dict[str, tuple[Json, ...]]:
    """By driver, as a ResourceSlice lists them. Raises Refusal."""
    found: dict[str, tuple[Json, ...]] = {}
    for entry in group.sections("devices", "driver count attributes capacity"):
        driver = entry.require("driver", _driver, "gpu.example.com")
        first = len(found.get(driver, ()))
        end = first + entry.get("count", units.whole(1, MAX_DEVICES), 1)
        if end > MAX_DEVICES:
            entry.refuse(("count",), f"a node has at most {MAX_DEVICES} devices of one driver")
        given, amounts = _named(entry, "attributes"), _named(entry, "capacity")
        attributes = {name: given.require(name, _attribute, "") for name in given.values}
        capacity = {name: {"value": amounts.require(name, units.quantity, "")} for name in amounts.values}
        if len({"index", *attributes}) + len(capacity) > MAX_PROPERTIES:
            entry.refuse((), f"a device has at most {MAX_PROPERTIES} attributes and capacities, with index")
        found[driver] = found.get(driver, ()) + tuple(
            {"name": f"device-{n}", "attributes": {"index": {"int": n}} | attributes, "capacity": capacity}
            for n in range(first, end)
        )
    return found


def _is_domain(text: str) -> bool:
    return len(text) <= 63 and is_label_key(f"{text}/name")


def _driver(value: object) -> str:
    if not _is_domain(name := units.text(value)):
        rule = "write a lowercase domain of up to 63 characters, such as gpu.example.com"
        raise ValueError(f"{quoted(name)} is not a driver's name; {rule}")
    return name


def _named(entry: Section, key: str) -> Section:
    given = entry.section(key, None)
    for name in given.values:
        domain, slash, own = name.rpartition("/")
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]{0,31}", own) or (slash and not _is_domain(domain)):
            remedy = "Use up to 32 letters, digits or '_', as in driverVersion or example.com/model."
            given.refuse((name,), "this is not the name of an attribute or a capacity", remedy)
    return given


def _attribute(value: object) -> Json:
    if isinstance(value, bool):
        return {"bool": value}
    if isinstance(value, int):
        return {"int": units.whole(1 - 10**18, 10**18 - 1)(value)}
    if isinstance(value, float):
        raise ValueError(
            f"{quoted(value)} is read as a fraction, which no attribute can be; put it in quotes"
        )
    is_version = isinstance(value, dict) and value.keys() == {"version"}
    text = value["version"] if isinstance(value, dict) and is_version else value
    if is_version and not re.fullmatch(_VERSION, str(text)):
        raise ValueError(f"{quoted(text)} is not a semantic version; write one such as 8.0.0")
    if not isinstance(text, str):
        kinds = "text, a whole number, true, false or {version: 1.2.3}"
        raise ValueError(f"{quoted(value)} is not an attribute's value; write {kinds}")
    if len(text.encode()) > _MAX_TEXT:
        raise ValueError(f"{quoted(text)} is too long; write at most {_MAX_TEXT} bytes")
    return {"version" if is_version else "string": text}
