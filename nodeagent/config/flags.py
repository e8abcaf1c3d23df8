"""The command line, read as the kubelet reads it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nodeagent import KUBELET_VERSION
from nodeagent.config.decode import INTEGER_RANGES
from nodeagent.config.defaults import is_default
from nodeagent.config.fields import CURRENT_FLAGS, FIELDS, FLAGS, IDLE_FLAG
from nodeagent.config.spelling import did_you_mean, printable, quoted
from nodeagent.config.syntax import ip_version
from nodeagent.config.values import Assignment, Origin, Values
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.model.quantity import canonical_quantity
from nodeagent.model.times import format_duration, parse_duration

_SHORT = {"-v": "--v", "-h": "--help"}
BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)
_CSV_ITEM = r'("([^"]|"")*"|[^",\r\n]*)'
_CSV_LINE = re.compile(f"{_CSV_ITEM}(,{_CSV_ITEM})*")


def split_arguments(argv: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Each flag with its text, and the words that belong to no flag. Raises UsageError."""
    flags: list[tuple[str, str]] = []
    words: list[str] = []
    arguments = iter(argv)
    for argument in arguments:
        if argument == "--":
            words.extend(arguments)
        elif argument.startswith("-") and argument != "-":
            flags.append(_flag_and_text(argument, arguments))
        else:
            words.append(argument)
    return flags, words


def parse_flags(argv: Sequence[str]) -> dict[str, Any]:
    """The value of each flag that was given, by its name."""
    flags, words = split_arguments(argv)
    if words:
        raise UsageError(Problem(f"unexpected argument {quoted(words[0])}", _remedy_for_word(words[0])))
    given: dict[str, Any] = {}
    for index, (flag, text) in enumerate(flags):
        field = FLAGS[flag]
        try:
            if field.type == "memory" and (flag, "") in flags[:index]:
                raise ValueError("cannot be given again after an empty one")
            given[flag] = parse_flag_value(field.type, text, given.get(flag))
        except ValueError as error:
            raise Refusal(Origin(flag).problem(field.path, str(error))) from None
    return {flag: value for flag, value in given.items() if value is not None}


def apply_flags(values: Values, given: dict[str, Any]) -> None:
    """A flag replaces its field whole, except that feature gates and --vmodule add to the files'."""
    for flag, value in given.items():
        field, origin = FLAGS[flag], Origin(flag)
        if isinstance(value, dict) and value:
            values.history.extend(Assignment((*field.path, key), value[key], origin) for key in value)
        else:
            values.history.append(Assignment(field.path, value, origin))
        if field.type == "gates":
            values.by_name[field.name] = values.get(field.name, {}) | value
            values.origins.update({field.path: origin} | {(*field.path, gate): origin for gate in value})
        elif field.type == "vmodule":
            values.put(field.name, values.get(field.name, []) + value, origin)
        elif field.type == "interval" and isinstance(values.get(field.name), int):
            values.put(field.name, parse_duration(value), origin)  # it keeps the form that the file gave it
        else:
            values.put(field.name, value, origin)


def deprecation_warnings(given: dict[str, Any], from_files: Values) -> Iterator[Problem]:
    """Not for a flag that only repeats the default."""
    has_file = bool(given.get("--config"))
    for flag, value in given.items():
        field = FLAGS[flag]
        overridden = [from_files.get(field.name)] if from_files.chosen(field.name) else []
        repeats_default = all(is_default(field.name, each, has_file) for each in (value, *overridden))
        if flag not in (*CURRENT_FLAGS.split(), IDLE_FLAG) and not repeats_default:
            remedy = "Leave it out." if field.flag_only else f"Set {field.name} in a drop-in instead."
            yield Problem("the kubelet has deprecated this flag", remedy, flag)


def _remedy_for_word(word: str) -> str:
    if word.lower() in ("true", "false"):
        return "A boolean flag takes its value after '=', as in --fail-swap-on=false."
    return "Name a file with --config, and drop-ins with --config-dir." if re.search("[./]", word) else ""


def _flag_and_text(argument: str, rest: Iterator[str]) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    flag = name.replace("_", "-")
    if argument[:2] in _SHORT and not name[2:3].isalpha():
        flag, equals, text = _SHORT[argument[:2]], argument[2:], argument[2:].removeprefix("=")
    if flag not in FLAGS:
        raise UsageError(_unknown(name))
    if equals:
        return flag, text
    if FLAGS[flag].type in ("bool", "switch"):
        return flag, "true"
    following = next(rest, None)
    if following is None:
        raise UsageError(Problem("this flag needs a value", f"Write {flag}=VALUE.", flag))
    return flag, following


def _unknown(name: str) -> Problem:
    from nodeagent.config.releases import flag_history  # late, so that a daemon need not hold the tables

    if history := flag_history(name.replace("_", "-")):
        return Problem(f"this flag {history}, so kubelet 1.34 refuses it", "Leave it out.", name)
    field = FIELDS.get(name.lstrip("-"))
    if field and not field.flag:
        return Problem("unknown flag", f"Only a file can set {field.name}.", name)
    remedy = did_you_mean(field.flag if field else name, FLAGS, "'nodeagent --help' lists the flags.")
    return Problem("unknown flag", remedy, printable(name))


def parse_flag_value(type: str, text: str, earlier: Any) -> Any:
    """Raises ValueError. `earlier` is what the flag gave before, or None: lists and maps add up."""
    if type in INTEGER_RANGES:
        return _integer(text, type)
    if type == "ip":
        return _address(text) or earlier
    if type == "memory" and not text:
        return earlier
    if type == "headers":
        headers = dict(earlier or {})
        for name, value in _pairs(text, ":"):
            headers[name] = [*headers.get(name, ()), value]
        return headers
    if type in _LISTS:
        return (earlier or []) + _LISTS[type](text)
    if type in _MAPS:
        return (earlier or {}) | _MAPS[type](text)
    return _SINGLE.get(type, str)(text)


def _boolean(text: str) -> bool:
    if text not in BOOLEANS:
        raise ValueError(f"expected true or false, found {quoted(text)}")
    return BOOLEANS[text]


def _integer(text: str, type: str) -> int:
    if type == "uint32":  # a log level, which is always decimal
        pattern, base, allowed = "[0-9]{1,64}", 10, range(2**31)
    else:
        pattern, allowed = "[-+]?[0-9][0-9a-fA-FxXoO_]{0,80}", INTEGER_RANGES[type]
        base = 8 if re.match("[-+]?0[0-9_]", text) else 0
    try:
        number = int(text if re.fullmatch(pattern, text) else "", base)
    except ValueError:
        raise ValueError(f"expected a whole number, found {quoted(text)}") from None
    if number not in allowed:
        raise ValueError(f"{number} is not between {allowed[0]} and {allowed[-1]}")
    return number


def _duration(text: str) -> str:
    return format_duration(parse_duration(text))


def _address(text: str) -> str:
    if text and not ip_version(text):
        raise ValueError(f"{quoted(text)} is not an IP address")
    return text


def _strings(text: str) -> list[str]:
    if not _CSV_LINE.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a comma-separated list; check its quotes")
    return next(csv.reader([text]), [])


def _pairs(text: str, separator: str) -> list[tuple[str, str]]:
    pairs = []
    for part in filter(None, text.split(",")):
        key, found, value = part.partition(separator)
        if not found:
            raise ValueError(f"expected NAME{separator}VALUE, found {quoted(part)}")
        pairs.append((key.strip(), value.strip()))
    return pairs


def _option(text: str) -> dict[str, str]:
    name, found, value = text.partition("=")
    if not found:
        raise ValueError(f"expected NAME=VALUE, found {quoted(text)}")
    return {name.strip(): value.strip()}


def _labels(text: str) -> dict[str, str]:
    parts = (part.partition("=") for part in text.split(",") if part)
    return {key.strip(): value.strip() for key, _, value in parts}


def _taints(text: str) -> list[dict[str, str]]:
    taints = []
    for part in text.split(",") if text else ():
        found = re.fullmatch("([^=:]*)(?:=([^=:]*))?:([^:]+)", part)
        if not found:
            raise ValueError(f"expected KEY=VALUE:EFFECT or KEY:EFFECT, found {quoted(part)}")
        taints.append({"key": found[1], **({"value": found[2]} if found[2] else {}), "effect": found[3]})
    if len({(taint["key"], taint["effect"]) for taint in taints}) < len(taints):
        raise ValueError("two taints have the same key and effect")
    return taints


def _version(text: str) -> bool:
    """Whether to print it. The flag can also name a build of the same release, to no effect here."""
    if text == "raw" or text in BOOLEANS:
        return BOOLEANS.get(text, True)
    if not re.fullmatch(re.escape(KUBELET_VERSION) + r"([-+][-+.\w]+)?", text):
        raise ValueError(f"expected true, false or raw, found {quoted(text)}")
    return False


def _vmodule(text: str) -> list[dict[str, Any]]:
    return [
        {"filePattern": name, "verbosity": _integer(level, "uint32")} for name, level in _pairs(text, "=")
    ]


def _reserved_memory(text: str) -> list[dict[str, Any]]:
    nodes = []
    for part in text.split(";") if text else ():
        found = re.fullmatch("([-+]?[0-9]{1,9}):([^:]+)", part)
        if not found:
            raise ValueError(f"expected NODE:memory=QUANTITY, found {quoted(part)}")
        limits = {name: canonical_quantity(amount) for name, amount in _pairs(found[2], "=")}
        nodes.append({"numaNode": int(found[1]), "limits": limits})
    return nodes


_SINGLE: dict[str, Callable[[str], Any]] = {
    "bool": _boolean,
    "duration": _duration,
    "interval": _duration,
    "quantity": canonical_quantity,
    "switch": _version,
    "taints": _taints,
}
_LISTS: dict[str, Callable[[str], list[Any]]] = {
    "strings": _strings,
    "vmodule": _vmodule,
    "memory": _reserved_memory,
}
_MAPS: dict[str, Callable[[str], dict[str, Any]]] = {
    "map": lambda text: dict(_pairs(text, "=")),
    "thresholds": lambda text: dict(_pairs(text, "<")),
    "gates": lambda text: {name: _boolean(value) for name, value in _pairs(text, "=")},
    "labels": _labels,
    "options": _option,  # one to a flag: a comma is part of the value
}
