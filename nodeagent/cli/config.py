"""nodeagent config: show, explain or check the settings that a command line would give the agent."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence

import msgspec

from nodeagent.config.explain import SettingExplanation, explain
from nodeagent.config.flags import split_arguments
from nodeagent.config.load import Config, load
from nodeagent.config.spelling import printable, quoted
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.model.text import visible

ACTIONS = ("show", "explain", "check")
USAGE = """nodeagent config show [-o json] [kubelet flags]
       nodeagent config explain [FIELD] [-o json] [kubelet flags]
       nodeagent config check [--strict] [-o json] [kubelet flags]"""
DESCRIPTION = """show     the settings in force; with -o json, the body of /configz
explain  each value, the file and line or flag that set it, and what it overrode
check    exit 1 if the agent would refuse these settings

Give the flags that the agent runs with, such as --config-dir. No running agent is needed."""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nodeagent config",
        USAGE,
        DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    parser.add_argument("--strict", action="store_true", help="with check: exit 1 on warnings too")
    return parser


def main(argv: Sequence[str]) -> int:
    parser = build_parser()
    options, rest = parser.parse_known_args(argv)
    action, flags = "".join(rest[:1]), rest[1:]
    as_json = options.output == "json"
    if action not in ACTIONS:
        parser.error("the first argument must be show, explain or check")
    if action == "check":
        return _check(flags, as_json, options.strict)
    if options.strict:
        parser.error("--strict belongs to check")
    (_show if action == "show" else _explain)(flags, as_json)
    return 0


def _show(flags: list[str], as_json: bool) -> None:
    config = _load(flags)
    if as_json:
        _print_json(config.configz)
        return
    entries = [entry for entry in explain(config.values) if entry.value is not None]
    width = max(len(printable(entry.field)) for entry in entries)
    print(f"{'FIELD':<{width}}  VALUE")
    for entry in entries:
        print(f"{printable(entry.field):<{width}}  {_shown(entry.value)}")


def _explain(arguments: list[str], as_json: bool) -> None:
    flags, words = split_arguments(arguments)
    if len(words) > 1:
        raise UsageError(Problem(f"unexpected argument {quoted(words[1])}", "Name at most one field."))
    entries = explain(_load([f"{flag}={text}" for flag, text in flags]).values, "".join(words))
    if as_json:
        _print_json({"fields": entries})
        return
    for entry in entries:
        print(_line(entry))
        for lost in entry.overrode:
            print(f"    overrode {_shown(lost.value)}  ({lost.origin})")


def _check(flags: list[str], as_json: bool, strict: bool) -> int:
    try:
        config = _load(flags)
    except Refusal as refusal:
        if as_json:
            _print_json({"ok": False, "errors": refusal.problems, "warnings": [], "files": [], "skipped": []})
        # The agent would not start with a mistyped flag either, so that too is exit 1.
        raise Refusal(*refusal.problems) from None
    ok = not (strict and config.warnings)
    if as_json:
        _print_json(
            {
                "ok": ok,
                "errors": [],
                "warnings": config.warnings,
                "files": config.files,
                "skipped": config.skipped,
            }
        )
    else:
        _print_conclusion(config, ok)
    return 0 if ok else 1


def _print_conclusion(config: Config, ok: bool) -> None:
    _print_section("Read, in this order", map(printable, config.files))
    _print_section("Skipped", (f"{printable(entry.path)}: {entry.reason}" for entry in config.skipped))
    chosen = (entry for entry in explain(config.values) if entry.origin not in ("default", entry.field))
    _print_section("Set", map(_line, chosen))
    count = len(config.warnings)
    warnings = f"{count or 'no'} warning{'' if count == 1 else 's'}"
    print(f"The settings are valid, with {warnings}{'' if ok else ', which --strict counts as a failure'}.")


def _print_section(title: str, lines: Iterable[str]) -> None:
    if body := "".join(f"  {line}\n" for line in lines):
        print(f"{title}:\n{body}")


def _load(flags: list[str]) -> Config:
    config = load(flags)
    for warning in config.warnings:
        print(visible(f"warning: {warning}"), file=sys.stderr)
    return config


def _line(entry: SettingExplanation) -> str:
    value = "is not set" if entry.value is None else f"= {_shown(entry.value)}"
    unused = "" if entry.acted_on or entry.origin == "default" else "not acted on"
    return (
        f"{printable(entry.field)} {value}  ({'; '.join(filter(None, (entry.origin, entry.note, unused)))})"
    )


def _shown(value: object) -> str:
    return printable(value) if value and isinstance(value, str) else json.dumps(value)


def _print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))
