"""Writes a configuration out as a case of tests/cases/config: `config`, `dropins`, `symlinks` and `flags`."""

import base64
import csv
import io
import json
import re
from random import Random
from typing import NamedTuple

from nodeagent.config.fields import FLAGS as FLAG_FIELDS
from nodeagent.config.sources import HEADER
from tests.support.parity.configs.case import CONFIG, FLAGS

USUAL_QUIRKS = (
    "json",
    "flow",
    "wide",
    "crlf",
    "bom",
    "utf-16",
    "marker",
    "comments",
    "header-last",
    "second",
)
# "twice" gives a mapping once for each of its settings, where they would be written together.
RISKY_QUIRKS = ("twice", "no-header", "tabs", "cut", "merge-key")
# The kubelet loses whichever flag follows, a listed difference that could hide any other.
_NEVER_BARE = ("--enable-load-reader", "--log-cadvisor-usage", "--storage-driver-secure")
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z/][-\w./]*|\d+(ms|s|m|h|Mi|Gi|%)")


class _Mapping(list):
    """Pairs, so that a key can come twice."""


class _Leaf(NamedTuple):
    value: object
    spelling: int = 0


def render(configuration):
    case = {"config": None, "dropins": None, "symlinks": {}, "flags": []}
    for place, quirks in configuration.files.items():
        content = _file([entry for entry in configuration.entries if entry.place == place], quirks)
        if place == CONFIG:
            case["config"] = content
            continue
        name = place
        if place in configuration.links:
            name = f"../store/{place.replace('/', '_')}"
            case["symlinks"][place] = f"{{root}}/conf.d/{name}"
        case["dropins"] = (case["dropins"] or {}) | {name: content}
    for entry in configuration.entries:
        if entry.place == FLAGS:
            case["flags"] += _flag(entry)
    return case


def _file(entries, quirks):
    tree = _Mapping()
    for entry in entries:
        _insert(tree, entry.name.split("."), _node(entry.value, entry.spelling), "twice" not in quirks)
    if "merge-key" in quirks and "json" not in quirks:
        tree = _Mapping([("<<", _Mapping(tree[:2])), *tree[2:]])
    header = [] if "no-header" in quirks else _node(HEADER, 0)
    tree = _Mapping([*tree, *header] if "header-last" in quirks else [*header, *tree])
    if "json" in quirks:
        text = _flow(tree, json.dumps, lambda leaf: json.dumps(leaf.value)) + "\n"
    else:
        text = _yaml(tree, quirks)
    if "cut" in quirks:
        text = text.rstrip()[:-1] + " ]\n"
    if "crlf" in quirks:
        text = text.replace("\n", "\r\n")
    if "utf-16" in quirks and "{root}" not in text:
        return {"base64": base64.b64encode(text.encode("utf-16")).decode()}
    return "\ufeff" + text if "bom" in quirks else text


def _node(value, spelling):
    if isinstance(value, dict):
        return _Mapping((key, _node(inner, spelling)) for key, inner in value.items())
    return [_node(item, spelling) for item in value] if isinstance(value, list) else _Leaf(value, spelling)


def _insert(tree, path, node, together):
    key, *rest = path
    earlier = next((inner for name, inner in tree if name == key), None) if together else None
    if rest:
        if not isinstance(earlier, _Mapping):
            _insert(tree, [key], earlier := _Mapping(), together)
        _insert(earlier, rest, node, together)
    elif isinstance(earlier, _Mapping) and isinstance(node, _Mapping):
        for name, inner in node:
            _insert(earlier, [name], inner, together)
    else:
        tree[:] = [*(pair for pair in tree if pair[0] != key or not together), (key, node)]


def _yaml(tree, quirks):
    step = "\t" if "tabs" in quirks else "     " if "wide" in quirks else "  "
    lines = (
        [f"{_key(key)}: {_inline(node)}" for key, node in tree] if "flow" in quirks else _block(tree, step)
    )
    if "comments" in quirks:
        lines = ["# maxPods: 1", "", *(f"{line}  # é: [" for line in lines)]
    if "marker" in quirks:
        lines = ["%YAML 1.1", "---", *lines, "..."]
    if "second" in quirks:
        lines = [*lines, "---", "maxPods: 3"]
    return "\n".join(lines) + "\n"


def _block(node, step):
    lines = []
    for lead, inner in (
        [(f"{_key(key)}:", inner) for key, inner in node]
        if isinstance(node, _Mapping)
        else [("-", inner) for inner in node]
    ):
        if isinstance(inner, list) and inner:
            lines += [lead, *(step + line for line in _block(inner, step))]
        else:
            lines.append(f"{lead} {_inline(inner)}")
    return lines


def _inline(node):
    return _flow(node, _key, _scalar)


def _flow(node, key, scalar):
    if isinstance(node, _Leaf):
        return scalar(node)
    if isinstance(node, _Mapping):
        return "{" + ", ".join(f"{key(name)}: {_flow(inner, key, scalar)}" for name, inner in node) + "}"
    return "[" + ", ".join(_flow(inner, key, scalar) for inner in node) + "]"


def _key(name):
    return name if name == "<<" else _scalar(_Leaf(name))


def _scalar(leaf):
    value = leaf.value
    plain = value if isinstance(value, str) and _PLAIN.fullmatch(value) else json.dumps(value)
    if not leaf.spelling:
        return plain
    if value is None:
        ways = ["~", "Null", "NULL", '!!null ""']
    elif isinstance(value, bool):
        ways = ("yes On y TRUE True Y YES" if value else "no Off n FALSE False N OFF").split()
    elif isinstance(value, int):
        sign, size = "-" * (value < 0), abs(value)
        ways = [f"{sign}{size:#x}", f"{sign}0{size:o}", f"{sign}{size:#o}", f"{sign}{size:#b}", f"{value:+_}"]
        ways += [f"{value}.0", f"{value}e0", f'!!int "{value}"', f"!!float {value}"]
    elif isinstance(value, float):
        ways = [f"{value:e}", f"{value:+}", plain.removeprefix("0")]
    else:
        quoted = "'" + value.replace("'", "''") + "'"
        binary = f'!!binary "{base64.b64encode(value.encode()).decode()}"'
        ways = [quoted, json.dumps(value, ensure_ascii=False), f"!!str {quoted}"]
        ways += [] if "{root}" in value else [binary]
    return Random(leaf.spelling).choice([*ways, f"&anchor {plain}"])


def _flag(entry):
    random, flag = Random(entry.spelling), entry.name
    field = FLAG_FIELDS.get(flag)
    kind = field.type if field else "string"
    parts = _flag_parts(entry.value, kind, random if entry.spelling else None)
    separator = ";" if kind == "memory" else ","
    repeated = kind == "options" or (entry.spelling and kind != "taints" and random.random() < 0.5)
    texts = parts if repeated and (parts or kind == "options") else [separator.join(parts)]
    way = random.choice(["=", "apart", "underscores", "bare"]) if entry.spelling else "="
    if way == "underscores":
        flag = "--" + flag[2:].replace("-", "_")
    if way == "bare" and entry.value is True and kind == "bool" and entry.name not in _NEVER_BARE:
        return [flag]
    if way == "bare" and flag == "--v" and texts[0]:
        return [f"-v{texts[0]}"]
    if way == "apart" and kind not in ("bool", "switch"):
        return [word for text in texts for word in (flag, text)]
    return [f"{flag}={text}" for text in texts]


def _flag_parts(value, kind, random):
    """What commas would separate."""
    if isinstance(value, list):
        return [_flag_item(item, kind) for item in value]
    if kind == "interval" and isinstance(value, int):
        return [f"{value}ns"]
    if not isinstance(value, dict):
        return [_flag_scalar(value, None if kind in ("uint32", "quantity") else random)]
    if kind == "headers":
        return [f"{name}:{text}" for name, texts in value.items() for text in texts]
    sign, blank = "<" if kind == "thresholds" else "=", random.choice(["", " "]) if random else ""
    return [f"{blank}{key}{sign}{blank}{_flag_scalar(inner, random)}" for key, inner in value.items()]


def _flag_item(item, kind):
    if kind == "taints":
        return f"{item['key']}{'=' * ('value' in item)}{item.get('value', '')}:{item.get('effect', '')}"
    if kind == "vmodule":
        return f"{item['filePattern']}={item['verbosity']}"
    if kind == "memory":
        return f"{item['numaNode']}:" + ",".join(f"{key}={text}" for key, text in item["limits"].items())
    csv.writer(line := io.StringIO(), lineterminator="").writerow([item])
    return line.getvalue()


def _flag_scalar(value, random):
    if isinstance(value, bool):
        ways = ("true 1 t T True TRUE" if value else "false 0 f F False FALSE").split()
    elif isinstance(value, int):
        sign, size = "-" * (value < 0), abs(value)
        ways = [str(value), f"{sign}{size:#X}", f"{sign}0{size:o}", f"{sign}{size:#b}", f"{value:+_}"]
    else:
        ways = [str(value)]
    return random.choice(ways) if random else ways[0]
