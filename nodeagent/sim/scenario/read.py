"""From a scenario's file to a Scenario."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast, get_args

from nodeagent.config.sources import HEADER, File
from nodeagent.config.spelling import did_you_mean, printable
from nodeagent.documents import MAX_BYTES, Document, KeyPath, format_path, parse_first_document
from nodeagent.images.layout import LayoutKind
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.quantity import format_bytes
from nodeagent.sim.runtime import SANDBOX_IMAGE
from nodeagent.sim.scenario import schedule, units
from nodeagent.sim.scenario.model import (
    Capacity,
    DiskName,
    OutsideFiles,
    PodRun,
    Recording,
    Restart,
    Scenario,
    ScenarioImage,
    ScenarioMachine,
)
from nodeagent.sim.scenario.read_images import full_name, read_images, with_sandbox_image
from nodeagent.sim.scenario.read_pods import read_pods
from nodeagent.sim.scenario.read_recording import read_recording, with_successors
from nodeagent.sim.scenario.section import Dice, Section
from nodeagent.sim.scenario.totals import Expectation, parse_expectation

MAX_DAYS = 366
MAX_RESTARTS = 1000
MAX_FILES = 10_000
SMALLEST_CAPACITY = 16 << 20

_PAGE_SIZES = {"64Ki": 64 << 10, "2Mi": 2 << 20, "32Mi": 32 << 20, "1Gi": 1 << 30}  # of amd64 and arm64
MACHINE_KEYS = "layout disk imageDisk memory hugePages cpus bandwidth sandboxImage"

_KEYS = (
    "description duration seed settings node unpackFactor layers images pods restarts files recording expect"
)
_GIB = 1 << 30


def shipped_scenarios() -> dict[str, Path]:
    package = Path(__file__).parent
    in_wheel, in_checkout = package / "shipped", package.parents[2] / "configs" / "scenarios"
    return {
        path.stem: path for path in sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.yaml"))
    }


def load_scenario(name: str) -> Scenario:
    """`name` is a file's path, or else that of a shipped scenario. Raises Refusal."""
    shipped, path = shipped_scenarios(), Path(name)
    try:
        with (shipped[name] if name in shipped and not path.is_file() else path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        remedy = did_you_mean(path.stem, shipped, f"Give a file, or one of: {', '.join(shipped)}.")
        raise Refusal(
            Problem(f"cannot read the scenario: {error.strerror}", remedy, printable(name))
        ) from None
    return read_scenario(data, printable(name))


def read_scenario(data: bytes, source: str) -> Scenario:
    """Raises Refusal."""
    document = parse_first_document(data, source)
    check_document(document, source, "scenario", "duration: 30d")
    top = Section(source, document, (), document.value, _KEYS)
    duration = top.require("duration", units.period, "30d")
    if duration > MAX_DAYS * units.DAY:
        top.refuse(("duration",), f"a scenario lasts at most {MAX_DAYS}d")
    dice = Dice(top.get("seed", units.whole(0, 2**32), 0))
    machine = read_machine(top.section("node", MACHINE_KEYS))
    images = with_sandbox_image(read_images(top, dice), machine.sandbox_image)
    check_room(top, ("node",), machine, images.values())
    if recording := read_recording(top, images):
        images = with_successors(top, images, recording, duration)
    pods = read_pods(top, duration, images, dice, recording)
    return Scenario(
        source=source,
        description=top.get("description", units.text, "").strip(),
        duration=duration,
        settings=read_settings(top, is_drop_in=False),
        machine=machine,
        images=images,
        pods=pods,
        restarts=_restarts(top, duration),
        files=_files(top, duration, machine, dice, recording),
        expectations=_expectations(top, images, pods),
        recording=recording,
    )


def check_document(document: Document, source: str, what: str, example: str) -> None:
    if document.value is None:
        raise Refusal(Problem("the file is empty", f"Start with a line such as '{example}'.", source))
    if line := document.next_document_line:
        raise Refusal(Problem(f"a file holds one {what}", "Move the rest to another file.", source, line))
    for path, line in document.duplicates:
        raise Refusal(Problem("the key is given twice", "Keep one.", source, line, format_path(path)))


def read_settings(owner: Section, is_drop_in: bool) -> File:
    settings = owner.section("settings", None)
    return File(owner.source, Document(HEADER | settings.values, settings.lines()), is_drop_in)


def read_machine(node: Section) -> ScenarioMachine:
    usual = "dedicated-image" if "imageDisk" in node else "single"
    layout = cast(LayoutKind, node.get("layout", units.one_of(*get_args(LayoutKind)), usual))
    if (layout == "single") == ("imageDisk" in node):
        remedy = "Remove imageDisk." if layout == "single" else "Add a line such as 'imageDisk: 50Gi'."
        node.refuse(("layout",), f"{layout} has {'one disk' if layout == 'single' else 'two disks'}", remedy)
    disks: dict[DiskName, Capacity] = {"disk": _capacity(node, "disk", 100 * _GIB)}
    if layout != "single":
        disks["imageDisk"] = _capacity(node, "imageDisk", 0)
    if (bandwidth := node.get("bandwidth", units.rate, 50 << 20)) < 1:
        node.refuse(("bandwidth",), "nothing could be pulled", "Write a rate such as 50Mi/s.")
    memory = _capacity(node, "memory", 8 * _GIB)
    return ScenarioMachine(
        layout=layout,
        disks=disks,
        memory=memory,
        cpus=node.get("cpus", units.whole(1, 4096), 4),
        bandwidth=bandwidth,
        sandbox_image=node.get("sandboxImage", full_name, SANDBOX_IMAGE),
        huge_pages=_huge_pages(node, memory),
    )


def _huge_pages(node: Section, memory: Capacity) -> dict[int, int]:
    given = node.section("hugePages", " ".join(_PAGE_SIZES))
    counts = {_PAGE_SIZES[name]: given.get(name, units.whole(0, 1 << 30), 0) for name in given.values}
    if sum(size * count for size, count in counts.items()) >= memory.size - memory.used and counts:
        given.refuse((), "they take all of the free memory", "Write fewer pages, or more memory.")
    return counts


def _capacity(node: Section, key: str, usual: int) -> Capacity:
    if isinstance(node.values.get(key), dict):
        given = node.section(key, "size used")
        capacity = Capacity(given.require("size", units.size, "50Gi"), given.get("used", units.size, 0))
    else:
        capacity = Capacity(node.get(key, units.size, usual), 0)
    if capacity.size < SMALLEST_CAPACITY:
        node.refuse((key,), f"the size must be at least {format_bytes(SMALLEST_CAPACITY)}")
    if capacity.used > capacity.size:
        node.refuse((key, "used"), "this is more than the size", "Lower it.")
    return capacity


def check_room(
    top: Section, node: KeyPath, machine: ScenarioMachine, images: Iterable[ScenarioImage]
) -> None:
    layers = {layer for image in images if image.present for layer in image.layers}
    needed, disk = (
        sum(layer.size + (layer.unpacked or 0) for layer in layers),
        machine.disks[machine.image_disk],
    )
    if needed > disk.size - disk.used:
        message = (
            f"the images that are present at the start take {format_bytes(needed)}, packed and unpacked, and"
            f" only {format_bytes(disk.size - disk.used)} is free"
        )
        top.refuse((*node, machine.image_disk), message, "Enlarge the disk, or start with fewer images.")


def _restarts(top: Section, duration: float) -> tuple[Restart, ...]:
    plan = schedule.Schedule(duration, MAX_RESTARTS, "restarts")
    restarts = [
        Restart(at, entry.get("down", units.duration, 5.0))
        for entry in top.sections("restarts", f"{schedule.KEYS} down")
        for at in plan.times(entry)
        if at > 0  # the agent has only just started
    ]
    return tuple(sorted(restarts, key=lambda restart: restart.at))


def _files(
    top: Section, duration: float, machine: ScenarioMachine, dice: Dice, recording: Recording | None
) -> tuple[OutsideFiles, ...]:
    plan = schedule.Schedule(duration, MAX_FILES, "files")
    files = []
    entries = schedule.entries(top, "files", f"size disk {schedule.KEYS} for", recording)
    for index, (entry, within) in enumerate(entries):
        sizes = entry.require("size", units.between(units.size), "5Gi")
        disk = cast(DiskName, entry.get("disk", units.one_of(*machine.disks), "disk"))
        stays = entry.get("for", units.between(units.period), (duration, duration))
        for number, start in enumerate(plan.recorded_times(entry, within) if within else plan.times(entry)):
            own = dice.about("files", index, number)
            files.append(
                OutsideFiles(
                    disk, int(own.within("size", sizes)), start, start + round(own.within("for", stays))
                )
            )
    return tuple(files)


def _expectations(top: Section, images: Iterable[str], pods: Iterable[PodRun]) -> tuple[Expectation, ...]:
    names = {"image": list(images), "pod": list(dict.fromkeys(run.workload for run in pods))}
    lines = (top.line("expect", index) for index in range(len(top.each("expect", str))))
    return tuple(top.each("expect", lambda value: parse_expectation(value, next(lines), names)))
