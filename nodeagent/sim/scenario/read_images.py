"""The `layers` and `images` of a scenario, and the image names that its pods give."""

import itertools
import math
import re

from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.model.image_reference import parse_reference
from nodeagent.sim.registry import Layer
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.model import ScenarioImage
from nodeagent.sim.scenario.section import Dice, Section

MAX_IMAGES = 2000
MAX_LAYERS = 128  # of one image
UNPACK_FACTOR = 2.0
SANDBOX_SIZE = 300 << 10

_KEYS = "name size layers aliases present idle pinned"
_NUMBERS = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")


def full_name(value: object) -> str:
    try:
        return str(parse_reference(units.text(value)))
    except ValueError as error:
        raise ValueError(f"{quoted(value)} is not an image name: {error}") from None


def name_pattern(value: object) -> str:
    pattern = units.text(value)
    if any(int(low) > int(high) for low, high in _NUMBERS.findall(pattern)):
        raise ValueError(f"{quoted(pattern)} counts backwards; write the smaller number first")
    return pattern


def fill_in(pattern: str, run: int, dice: Dice) -> str:
    """{n} becomes the number of the run, and {1..9} one of those numbers."""

    def draw(found: re.Match[str]) -> str:
        low, high = int(found[1]), int(found[2])
        return str(low + dice.pick(f"number {found.start()}", high - low + 1))

    return _NUMBERS.sub(draw, pattern).replace("{n}", str(run))


def read_images(top: Section, sandbox_image: str, dice: Dice) -> dict[str, ScenarioImage]:
    unpacking = top.get("unpackFactor", units.factor, UNPACK_FACTOR)

    def layer(name: str, size: float) -> Layer:
        return Layer(name, int(size), int(size * unpacking))

    listed = top.section("layers", None)
    shared = {name: layer(f"shared {name}", listed.get(name, units.size, 0)) for name in listed.values}

    def shared_layer(value: object) -> Layer:
        if (name := units.text(value)) not in shared:
            remedy = did_you_mean(name, shared, "Give its size under the top-level key layers.")
            raise ValueError(f"no layer is called {quoted(name)}. {remedy}")
        return shared[name]

    images: dict[str, ScenarioImage] = {}
    taken: set[str] = set()
    for entry in top.sections("images", _KEYS):
        sizes = entry.require("size", units.between(units.size), "200Mi")
        below = tuple(dict.fromkeys(entry.each("layers", shared_layer)))
        if len(below) > MAX_LAYERS:
            entry.refuse(("layers",), f"an image has at most {MAX_LAYERS} layers")
        aliases = tuple(entry.each("aliases", full_name))
        idle, pinned = (
            entry.get("idle", units.between(units.duration), (0, 0)),
            entry.get("pinned", units.switch, False),
        )
        present = entry.get("present", units.switch, bool(aliases) or pinned or "idle" in entry)
        if not present and (aliases or pinned or "idle" in entry):
            entry.refuse(
                ("present",), "aliases, idle and pinned describe an image that is present at the start"
            )
        for name in _names(entry, MAX_IMAGES - len(images)):
            if twice := [each for each in (name, *aliases) if each in taken]:
                entry.refuse(("name",), f"{twice[0]} is listed twice", "Keep one.")
            taken.update((name, *aliases))
            own = layer(name, dice.about(name).within("size", sizes))
            images[name] = ScenarioImage(
                name, (*below, own), aliases, present, dice.about(name).within("idle", idle), pinned
            )
    layers = (
        images[sandbox_image].layers if sandbox_image in images else (layer(sandbox_image, SANDBOX_SIZE),)
    )
    return images | {sandbox_image: ScenarioImage(sandbox_image, layers, present=True)}


def _names(entry: Section, room: int) -> list[str]:
    pattern = entry.require("name", name_pattern, "registry.example/app:1")
    ranges = [range(int(low), int(high) + 1) for low, high in _NUMBERS.findall(pattern)]
    if math.prod(map(len, ranges)) > room:
        entry.refuse(("name",), f"a scenario has at most {MAX_IMAGES} images", "List fewer.")
    if "{n}" in pattern:
        entry.refuse(("name",), "{n} belongs in a pod's image", "Here, list the numbers, as in {1..10}.")
    first, *rest = _NUMBERS.split(pattern)[::3]
    written = (
        first + "".join(f"{number}{after}" for number, after in zip(numbers, rest, strict=True))
        for numbers in itertools.product(*ranges)
    )
    try:
        return [full_name(name) for name in written]
    except ValueError as error:
        entry.refuse(("name",), str(error))
