"""The `pods` of a scenario."""

import itertools
import re
from collections.abc import Iterator, Mapping

from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.model.quantity import parse_quantity
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.scenario import schedule, script, units
from nodeagent.sim.scenario.model import PodRun, Recording, ScenarioImage
from nodeagent.sim.scenario.read_images import fill_in, full_name, name_pattern
from nodeagent.sim.scenario.read_recording import successor
from nodeagent.sim.scenario.section import Dice, Section

MAX_PODS = 10_000
MAX_REPLICAS = 250
MAX_SIDECARS = 20
MAX_NAME = 63
MAIN = "main"

_KEYS = (
    f"name namespace image sidecars replicas {schedule.KEYS} for {script.USAGE_KEYS} {script.ENDING_KEYS}"
    " finishAfter requests limits priority static replace"
)
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")


def read_pods(
    top: Section,
    duration: float,
    images: Mapping[str, ScenarioImage],
    dice: Dice,
    recording: Recording | None,
) -> tuple[PodRun, ...]:
    plan = schedule.Schedule(duration, MAX_PODS, "pods")
    runs: dict[tuple[str, str], PodRun] = {}
    for entry, within in schedule.entries(top, "pods", _KEYS, recording):
        for run in _runs(entry, plan, images, dice, within):
            if runs.setdefault((run.namespace, run.name), run) is not run:
                entry.refuse(("name",), f"an earlier entry also makes a pod called {run.name}", "Rename one.")
    return tuple(sorted(runs.values(), key=lambda run: run.start))


def _runs(
    entry: Section,
    plan: schedule.Schedule,
    images: Mapping[str, ScenarioImage],
    dice: Dice,
    recording: Recording | None,
) -> Iterator[PodRun]:
    name, namespace = entry.require("name", dns_label, "web"), entry.get("namespace", dns_label, "default")
    entry.require("image", lambda value: value, "registry.example/app:1")
    choices, sidecars = entry.each("image", name_pattern), entry.each("sidecars", name_pattern)
    if not choices:
        entry.refuse(("image",), "the list is empty", "Name at least one image.")
    if len(sidecars) > MAX_SIDECARS:
        entry.refuse(("sidecars",), f"a pod has at most {MAX_SIDECARS} sidecars")
    replicas = entry.get("replicas", units.whole(1, MAX_REPLICAS), 1)
    lines, stays = _script(entry), entry.get("for", units.between(units.period), None)
    resources, priority = _resources(entry), entry.get("priority", units.whole(-(2**31), 2**31 - 1), 0)
    static = entry.get("static", units.switch, False)
    replace = entry.get("replace", units.switch, not (static or recording))
    if static and replace:
        entry.refuse(("replace",), "nothing replaces a static pod", "Remove one of static and replace.")
    starts = plan.recorded_times(entry, recording, replicas) if recording else plan.times(entry, replicas)
    renewed = recording.new_images if recording else frozenset()
    for number, (start, next_start) in enumerate(itertools.pairwise([*starts, plan.end(entry)]), 1):
        for replica in range(1, replicas + 1):
            own = dice.about(namespace, name, number, replica)
            main = fill_in(choices[own.pick("image", len(choices))], number, own)
            containers = {MAIN: _listed(entry, "image", main, images)}
            for index, pattern in enumerate(sidecars, 1):
                containers[f"sidecar-{index}"] = _listed(
                    entry, "sidecars", fill_in(pattern, number, own.about(index)), images
                )
            suffix = f"-{number}" * ("every" in entry or bool(recording)) + f"-{replica}" * (replicas > 1)
            end = start + round(own.within("for", stays)) if stays else next_start
            yield PodRun(
                name,
                name + suffix,
                namespace,
                {
                    key: successor(each, number) if each in renewed else each
                    for key, each in containers.items()
                },
                start,
                end,
                script.scripted(Behaviour(), lines, own),
                resources,
                priority,
                static,
                replace,
                finishes="finishAfter" in entry,
            )


def _script(entry: Section) -> script.Script:
    lines = script.read_script(entry)
    if "finishAfter" not in entry:
        return lines
    for key in script.ENDING_KEYS.split():
        if key in entry:
            entry.refuse((key,), "a pod that finishes is not started again", f"Remove {key} or finishAfter.")
    return {**lines, "runFor": entry.require("finishAfter", units.between(units.duration), "")}


def dns_label(value: object) -> str:
    name = units.text(value)
    if len(name) > MAX_NAME or not _NAME.fullmatch(name):
        advice = "repeats are numbered for you, so " if "{" in name else ""
        rule = f"up to {MAX_NAME} lowercase letters, digits and inner dashes"
        raise ValueError(f"{quoted(name)} is not a name; {advice}write {rule}")
    return name


def _listed(entry: Section, key: str, written: str, images: Mapping[str, ScenarioImage]) -> str:
    try:
        name = full_name(written)
    except ValueError as error:
        entry.refuse((key,), f"{error}. The only placeholders are {{n}} and ranges such as {{1..9}}")
    if name not in images:
        remedy = f"Add it there, with its size. {did_you_mean(name, images)}".strip()
        entry.refuse((key,), f"{name} is not listed under images", remedy)
    return name


def _resources(entry: Section) -> dict[str, dict[str, str]]:
    def amounts(key: str) -> dict[str, str]:
        given = entry.section(key, "cpu memory ephemeral-storage")
        return {
            name: str(given.require(name, units.quantity if name == "cpu" else units.size, ""))
            for name in given.values
        }

    requests, limits = amounts("requests"), amounts("limits")
    for name, request in requests.items():
        if name in limits and parse_quantity(request) > parse_quantity(limits[name]):
            entry.refuse(("requests", name), "this is more than the limit", "Lower it, or raise the limit.")
    return {"requests": limits | requests, "limits": limits}
