"""The `recording` of a scenario, and the new images that its repeats pull."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from msgspec.structs import replace

from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.model.image_reference import parse_reference, split_registry
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.model import Recording, ScenarioImage
from nodeagent.sim.scenario.read_images import MAX_IMAGES, full_name
from nodeagent.sim.scenario.section import Section
from nodeagent.sim.scenario.totals import TOTALS

_KEYS = "at length happened newImages pods files"
_LONGEST_STEM = 100  # a tag has at most 128 characters


def read_recording(top: Section, images: Mapping[str, ScenarioImage]) -> Recording | None:
    if "recording" not in top:
        return None
    section = top.section("recording", _KEYS)
    pulled = [name for name, image in images.items() if not image.present]

    def matching(value: object) -> list[str]:
        text = units.text(value)
        pattern = "/".join(split_registry(text)) if "*" in text else full_name(text)
        if found := [name for name in pulled if fnmatchcase(name, pattern.replace("[", "[[]"))]:
            return found
        remedy = did_you_mean(pattern, pulled, "Name one that is listed under images, and is not present.")
        raise ValueError(f"{quoted(value)} matches no image that is pulled. {remedy}")

    happened = section.section("happened", " ".join(TOTALS))
    return Recording(
        at=section.get("at", units.duration, 0.0),
        length=section.require("length", units.period, "1h"),
        happened={name: happened.require(name, TOTALS[name].unit.parse, "") for name in happened.values},
        new_images=frozenset(name for names in section.each("newImages", matching) for name in names),
    )


def successor(name: str, repeat: int) -> str:
    """What that repeat pulls in the place of a new image: app:7, then app:7-r2, app:7-r3 and so on."""
    if repeat == 1:
        return name
    reference = parse_reference(name)
    stem = reference.tag or reference.digest.replace(":", "-")
    return f"{reference.repository}:{stem[-_LONGEST_STEM:].lstrip('.-')}-r{repeat}"


def with_successors(
    top: Section, images: Mapping[str, ScenarioImage], recording: Recording, duration: float
) -> dict[str, ScenarioImage]:
    """A successor has the shared layers of its image, and a new one of its own."""
    repeats, found = recording.repeats_in(duration), dict(images)
    if not recording.new_images:
        return found
    if repeats > (most := most_repeats(len(images), len(recording.new_images))):
        message = f"the recording's new images would take the scenario past its limit of {MAX_IMAGES} images"
        longest = units.spell_time(recording.at + most * recording.length)
        top.refuse(("duration",), message, f"Write {longest} or less.")
    for name in sorted(recording.new_images):
        *shared, own = images[name].layers
        for repeat in range(2, repeats + 1):
            if (later := successor(name, repeat)) in found:
                message = f"repeat {repeat} would pull {later} for {name}, and another image has that name"
                top.refuse(("recording", "newImages"), message, "Rename one.")
            found[later] = replace(images[name], name=later, layers=(*shared, replace(own, name=later)))
    return found


def most_repeats(images: int, new_images: int) -> int:
    return 1 + max(0, MAX_IMAGES - images) // new_images
