"""A recorded scenario as YAML for people: one line for each pod, image and file, and comments on the rest."""

import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

_COMMENTS = {
    ("pods",): "These were there when the recording began. Any growth was steady, and goes on to the end.",
    (
        "files",
    ): "What is neither pods nor images grew steadily. Remove this if it stops, as logs that rotate do.",
    ("recording",): "This is replayed once, and then again and again until the duration is over.",
    (
        "recording",
        "at",
    ): "It starts late, so that the simulated kubelet collects images when the real one did.",
    ("recording", "happened"): "What the real node did meanwhile. It has no effect on a run.",
    ("recording", "newImages"): "Each repeat pulls new versions of these, and reuses all other images.",
    ("recording", "files"): "What came and went on the disks, and was neither an image nor a measured pod.",
}


def comment(paragraphs: Iterable[str]) -> str:
    return "".join(f"# {line}\n" for each in paragraphs for line in textwrap.wrap(each, 108))


def as_yaml(keys: Mapping[str, Any], path: tuple[str, ...] = ()) -> str:
    text = ""
    for key, value in keys.items():
        if remark := _COMMENTS.get((*path, key)):
            text += comment([remark])
        if key == "recording":
            text += "recording:\n" + textwrap.indent(as_yaml(value, (key,)), "  ")
        elif isinstance(value, list) and isinstance(value[0], dict):
            text += f"{key}:\n" + "".join(f"  - {_dump(entry, flow=True)}" for entry in value)
        else:
            text += _dump({key: value}, flow=False)
    return text


def _dump(value: object, flow: bool) -> str:
    return yaml.safe_dump(value, sort_keys=False, default_flow_style=flow, width=sys.maxsize)
