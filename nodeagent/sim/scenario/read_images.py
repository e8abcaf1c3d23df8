"""The `layers` and `images` of a scenario, and the image names that its pods give."""

import itertools
import math
import re

from msgspec import Struct
from msgspec.structs import replace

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

_KEYS = "name size layers aliases present idle pinned unseen pullTime fails user"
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


class ImageEntry(Struct, frozen=True):
    """What the images of one entry have in common."""

    common: ScenarioImage  # with the shared layers only
    sizes: tuple[float, float]
    idle: tuple[float, float]
    unpacking: float

    def image(self, name: str, dice: Dice) -> ScenarioImage:
        own = _layer(name, dice.about(name).within("size", self.sizes), self.unpacking)
        idle = dice.about(name).within("idle", self.idle)
        return replace(self.common, name=name, layers=(*self.common.layers, own), idle=idle)


class ImageList(Struct, frozen=True):
    listed: dict[str, ScenarioImage]  # by name
    patterns: dict[str, ImageEntry]  # by a name with * in it
    unpacking: float


def read_images(top: Section, dice: Dice, allows_patterns: bool = False) -> ImageList:
    found = ImageList({}, {}, top.get("unpackFactor", units.factor, UNPACK_FACTOR))
    listed = top.section("layers", None)
    shared = {
        name: _layer(f"shared {name}", listed.get(name, units.size, 0), found.unpacking)
        for name in listed.values
    }
    taken: set[str] = set()
    for section in top.sections("images", _KEYS):
        entry = _entry(section, shared, found.unpacking)
        if allows_patterns and "*" in (pattern := section.get("name", units.text, "")):
            if not re.fullmatch(r"[-*.:/@\w]+", pattern, re.ASCII):
                section.refuse(("name",), "no image's name can fit this", "Write one such as nginx:*")
            if entry.common.present:
                section.refuse(("name",), "an image that is present at the start needs a name without *")
            found.patterns.setdefault(pattern, entry)
            continue
        for name in _names(section, MAX_IMAGES - len(found.listed)):
            if twice := [each for each in (name, *entry.common.aliases) if each in taken]:
                section.refuse(("name",), f"{twice[0]} is listed twice", "Keep one.")
            taken.update((name, *entry.common.aliases))
            found.listed[name] = entry.image(name, dice)
    return found


def with_sandbox_image(images: ImageList, name: str) -> dict[str, ScenarioImage]:
    listed = images.listed.get(name)
    layers = listed.layers if listed else (_layer(name, SANDBOX_SIZE, images.unpacking),)
    return images.listed | {name: ScenarioImage(name, layers, present=True)}


def _layer(name: str, size: float, unpacking: float) -> Layer:
    return Layer(name, int(size), int(size * unpacking))


def _entry(entry: Section, shared: dict[str, Layer], unpacking: float) -> ImageEntry:
    def shared_layer(value: object) -> Layer:
        if (name := units.text(value)) not in shared:
            remedy = did_you_mean(name, shared, "Give its size under the top-level key layers.")
            raise ValueError(f"no layer is called {quoted(name)}. {remedy}")
        return shared[name]

    sizes = entry.require("size", units.between(units.size), "200Mi")
    below = tuple(dict.fromkeys(entry.each("layers", shared_layer)))
    if len(below) > MAX_LAYERS:
        entry.refuse(("layers",), f"an image has at most {MAX_LAYERS} layers")
    aliases, pinned = tuple(entry.each("aliases", full_name)), entry.get("pinned", units.switch, False)
    idle = entry.get("idle", units.between(units.duration), (0, 0))
    unseen = entry.get("unseen", units.switch, False)
    is_described = bool(aliases) or pinned or unseen or "idle" in entry
    present = entry.get("present", units.switch, is_described)
    if is_described and not present:
        message = "aliases, idle, pinned and unseen describe an image that is present at the start"
        entry.refuse(("present",), message)
    common = ScenarioImage(
        "",
        below,
        aliases,
        present,
        pinned=pinned,
        pull_seconds=entry.get("pullTime", units.duration, None),
        failing=entry.get("fails", _share, 0),
        user=entry.get("user", units.text, ""),
        unseen=unseen,
    )
    return ImageEntry(common, sizes, idle, unpacking)


def _share(value: object) -> float:
    if isinstance(value, bool):
        return float(value)
    if not re.fullmatch(r"(100|[0-9]{1,2}(\.[0-9]{1,9})?) ?%", str(value)):
        raise ValueError(f"{quoted(value)} is not a share of the pulls; write true, or one such as 30%")
    return units.percent(value) / 100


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
