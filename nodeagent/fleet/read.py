"""From a fleet's file to a FleetPlan."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from nodeagent.config.sources import File, list_drop_ins, read_file
from nodeagent.config.spelling import printable, quoted
from nodeagent.config.syntax import LABEL_RULE, is_label_key, is_label_value
from nodeagent.documents import MAX_BYTES, Document, parse_first_document
from nodeagent.fleet.plan import MAX_NODES, USUAL_NAME, ZONE_LABEL, FleetPlan, NodeGroup, PodRule
from nodeagent.fleet.read_devices import read_devices
from nodeagent.fleet.selectors import is_valid, parse_selector
from nodeagent.model.node import Taint
from nodeagent.model.pod import LabelSelector, Requirement
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.quantity import to_units
from nodeagent.sim.scenario import script, units
from nodeagent.sim.scenario.model import Capacity
from nodeagent.sim.scenario.read import MACHINE_KEYS, check_document, check_room, read_machine, read_settings
from nodeagent.sim.scenario.read_images import ImageList, read_images, with_sandbox_image
from nodeagent.sim.scenario.section import Dice, Section

MAX_GROUPS = 100
MAX_RULES = 500
SYSTEM_MEMORY = 400 << 20  # of a node whose file does not say what is used, and at most a tenth of it

_KEYS = "name description seed settings groups unpackFactor layers images pods controlPlane"
_GROUP_KEYS = f"name count {MACHINE_KEYS} labels zones taints resources devices settings configDir"
_RULE_KEYS = " ".join(
    (
        "selector namespace container",
        script.USAGE_KEYS,
        script.VOLUME_KEYS,
        script.ENDING_KEYS,
        script.HEALTH_KEYS,
    )
)
_PROGRAMS = {
    "apiServer": "kube-apiserver",
    "controllerManager": "kube-controller-manager",
    "scheduler": "kube-scheduler",
}
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_LONGEST_NAME = 58  # a node's name adds a number to it, and must still fit a label


def load_plan(path: str, name: str = "") -> FleetPlan:
    """Without a path, of one group. `name` replaces the file's. Raises Refusal."""
    if not path:
        return _plan(Section("", Document({}, {}), (), {}, _KEYS), "", name)
    source = printable(path)
    try:
        with Path(path).open("rb") as file:
            document = parse_first_document(file.read(MAX_BYTES + 1), source)
    except OSError as error:
        remedy = "Give a YAML file, or none. 'nodeagent fleet --help' lists the commands."
        raise Refusal(Problem(f"cannot read the fleet's file: {error.strerror}", remedy, source)) from None
    check_document(document, source, "fleet", "groups: [{count: 10}]")
    return _plan(Section(source, document, (), document.value, _KEYS), os.path.dirname(path), name)


def short_name(value: object) -> str:
    name = units.text(value)
    if len(name) > _LONGEST_NAME or not re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", name):
        rule = f"up to {_LONGEST_NAME} lowercase letters, digits and inner dashes"
        raise ValueError(f"{quoted(name)} is not a name; write {rule}")
    return name


def _plan(top: Section, folder: str, name: str) -> FleetPlan:
    name, dice = (
        name or top.get("name", short_name, USUAL_NAME),
        Dice(top.get("seed", units.whole(0, 2**32), 0)),
    )
    images = read_images(top, dice, allows_patterns=True)
    common = (read_settings(top, is_drop_in=True),) if "settings" in top else ()
    entries, rules = top.sections("groups", _GROUP_KEYS), top.sections("pods", _RULE_KEYS)
    for key, listed, most in (("groups", entries, MAX_GROUPS), ("pods", rules, MAX_RULES)):
        if len(listed) > most:
            top.refuse((key,), f"this list has at most {most} entries")
    groups: dict[str, NodeGroup] = {}
    for entry in entries or [top.section("no group", None)]:
        group = _group(entry, name, images, (*common, *_drop_ins(entry, folder)))
        if groups.setdefault(group.name, group) is not group:
            entry.refuse(("name",), f"an earlier group is called {group.name} too", "Give each its own name.")
        if sum(each.count or 0 for each in groups.values()) > MAX_NODES:
            entry.refuse(("count",), f"a fleet has at most {MAX_NODES} nodes")
    programs = top.section("controlPlane", " ".join(_PROGRAMS))
    flags = {_PROGRAMS[key]: tuple(programs.each(key, _flag)) for key in programs.values}
    return FleetPlan(name, tuple(groups.values()), images, tuple(map(_rule, rules)), dice, flags)


def _group(entry: Section, usual_name: str, images: ImageList, drop_ins: tuple[File, ...]) -> NodeGroup:
    machine, memory = read_machine(entry), entry.values.get("memory")
    if not (isinstance(memory, dict) and "used" in memory):
        size = machine.memory.size
        machine = replace(machine, memory=Capacity(size, min(SYSTEM_MEMORY, size // 10)))
    check_room(entry, (), machine, with_sandbox_image(images, machine.sandbox_image).values())
    labels, zones = _labels(entry.section("labels", None)), tuple(entry.each("zones", _label_value))
    if zones and ZONE_LABEL in labels:
        entry.refuse(("zones",), f"labels has {ZONE_LABEL} too", "Keep one.")
    if ours := [key for key in labels if key.startswith("nodeagent/")]:
        entry.refuse(("labels", ours[0]), "the fleet sets the labels under nodeagent/", "Choose another key.")
    return NodeGroup(
        name=entry.get("name", short_name, usual_name),
        count=entry.get("count", units.whole(0, MAX_NODES), None),
        machine=machine,
        labels=labels,
        zones=zones,
        taints=tuple(entry.each("taints", _taint)),
        resources=_resources(entry.section("resources", None)),
        drop_ins=drop_ins,
        devices=read_devices(entry),
    )


def _drop_ins(entry: Section, folder: str) -> list[File]:
    files = []
    if "configDir" in entry:
        directory = os.path.join(folder, entry.require("configDir", units.text, ""))
        if not os.path.isdir(directory):
            remedy = "Give one, from the directory of this file."
            entry.refuse(("configDir",), f"{printable(directory)} is not a directory", remedy)
        listing = list_drop_ins(f"{directory}/")
        if not listing.drop_ins:
            entry.refuse(("configDir",), "there is no drop-in in it", "End their names in .conf.")
        files = [read_file(path, is_drop_in=True) for path in listing.drop_ins]
    return [*files, read_settings(entry, is_drop_in=True)] if "settings" in entry else files


def _label_value(value: object) -> str:
    if isinstance(value, float):  # 1.10 has become 1.1
        raise ValueError(f"{quoted(value)} is read as a number; put it in quotes")
    text = str(value).lower() if isinstance(value, bool) else units.text(value)
    if not is_label_value(text):
        raise ValueError(f"{quoted(text)} is not a label's value. {LABEL_RULE}")
    return text


def _labels(given: Section) -> dict[str, str]:
    for key in given.values:
        if not is_label_key(key):
            given.refuse((key,), "this is not a label's key", LABEL_RULE)
    return {key: given.require(key, _label_value, "") for key in given.values}


def _taint(value: object) -> Taint:
    """As kubectl takes one, or as a Node has it."""
    if isinstance(value, dict) and value.keys() <= {"key", "value", "effect"}:
        held = "" if value.get("value") is None else _label_value(value["value"])
        taint = Taint(str(value.get("key") or ""), str(value.get("effect")), held)
    else:
        pair, _, effect = str(value).rpartition(":")
        taint = Taint(pair.partition("=")[0], effect, pair.partition("=")[2])
    if not (is_label_key(taint.key) and is_label_value(taint.value) and taint.effect in _EFFECTS):
        rule = f"write KEY=VALUE:EFFECT, with one of {', '.join(_EFFECTS)}"
        raise ValueError(f"{quoted(value)} is not a taint; {rule}")
    return taint


def _resources(given: Section) -> dict[str, int]:
    for name in given.values:
        if "/" not in name or not is_label_key(name) or "kubernetes.io/" in name:
            remedy = "Its name is like example.com/gpu. The group has the keys cpus, memory and disk."
            given.refuse((name,), "this is not an extended resource", remedy)
    return {name: to_units(given.require(name, units.quantity, "")) for name in given.values}


def _rule(entry: Section) -> PodRule:
    namespace, container = (entry.get(key, units.text, "") for key in ("namespace", "container"))
    return PodRule(_selector(entry), namespace, container, script.read_script(entry))


def _selector(entry: Section) -> LabelSelector:
    """As kubectl takes one, as a Service has it, or as a Deployment does."""
    given = entry.values.get("selector", {})
    if not isinstance(given, dict):
        return entry.require("selector", lambda value: parse_selector(units.text(value)), "")
    if not given.keys() & {"matchLabels", "matchExpressions"}:
        return LabelSelector(_labels(entry.section("selector", None)))
    selector = entry.section("selector", "matchLabels matchExpressions")
    expressions = selector.sections("matchExpressions", "key operator values")
    return LabelSelector(
        _labels(selector.section("matchLabels", None)), tuple(map(_requirement, expressions))
    )


def _requirement(entry: Section) -> Requirement:
    operator = entry.require("operator", units.one_of("In", "NotIn", "Exists", "DoesNotExist"), "In")
    found = Requirement(
        entry.require("key", units.text, "app"), operator, tuple(entry.each("values", _label_value))
    )
    if not is_valid(found):
        entry.refuse(("key",), "this is not a label's key", LABEL_RULE)
    if bool(found.values) != operator.endswith("In"):
        entry.refuse(("operator",), "In and NotIn need values, and the other two take none")
    return found


def _flag(value: object) -> str:
    if not (flag := units.text(value)).startswith("--"):
        raise ValueError(f"{quoted(value)} is not a flag; write it as --name=value")
    return flag
