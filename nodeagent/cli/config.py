"""nodeagent config: show, explain or check the settings that a command line would give the agent."""

import argparse
import json
from collections.abc import Iterable, Sequence

import msgspec

from nodeagent.cli import printing
from nodeagent.cli.ignoring import add_ignore_option, not_ignored
from nodeagent.config.explain import SettingExplanation, explain
from nodeagent.config.fields import OWN_FLAGS
from nodeagent.config.flags import split_arguments
from nodeagent.config.load import Config, load
from nodeagent.config.spelling import printable, quoted
from nodeagent.model.problem import Problem, Refusal, UsageError

ACTIONS = ("show", "explain", "check")
USAGE = """nodeagent config show [--offline] [--ignore NAME] [-o json] [kubelet flags]
       nodeagent config explain [FIELD] [--offline] [--ignore NAME] [-o json] [kubelet flags]
       nodeagent config check [--strict] [--offline] [--ignore NAME] [-o json] [kubelet flags]"""
DESCRIPTION = """show     the settings in force; with -o json, the body of /configz
explain  each value, the file and line or flag that set it, and what it overrode
check    exit 1 if the agent would refuse these settings; with --offline, if kubelet 1.34 would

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
    parser.add_argument(
        "--offline",
        action="store_true",
        help="the files are for a kubelet on another machine: open nothing that they name",
    )
    add_ignore_option(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    parser = build_parser()
    options, rest = parser.parse_known_args(argv)
    action, flags = "".join(rest[:1]), rest[1:]
    if action not in ACTIONS:
        parser.error("the first argument must be show, explain or check")
    if action == "check":
        if options.offline and not flags:  # an empty variable in a CI job must not pass as valid
            parser.error("there is nothing to check: give --config FILE, --config-dir DIR or other flags")
        return _check(flags, options)
    if options.strict:
        parser.error("--strict belongs to check")
    (_show if action == "show" else _explain)(flags, options)
    return 0


def _show(flags: list[str], options: argparse.Namespace) -> None:
    config = _load(flags, options)
    if options.output == "json":
        _print_json(config.configz)
        return
    entries = [entry for entry in _entries(config, options) if entry.value is not None]
    width = max(len(printable(entry.field)) for entry in entries)
    print(f"{'FIELD':<{width}}  VALUE")
    for entry in entries:
        print(f"{printable(entry.field):<{width}}  {_shown(entry.value)}")


def _explain(arguments: list[str], options: argparse.Namespace) -> None:
    flags, words = split_arguments(arguments)
    if len(words) > 1:
        raise UsageError(Problem(f"unexpected argument {quoted(words[1])}", "Name at most one field."))
    config = _load([f"{flag}={text}" for flag, text in flags], options)
    entries = _entries(config, options, "".join(words))
    if options.output == "json":
        _print_json({"fields": entries})
        return
    for entry in entries:
        print(_line(entry, options.offline))
        for lost in entry.overrode:
            print(f"    overrode {_shown(lost.value)}  ({lost.origin})")


def _check(flags: list[str], options: argparse.Namespace) -> int:
    try:
        config = _load(flags, options)
    except Refusal as refusal:
        if options.output == "json":
            nothing = dict.fromkeys(("warnings", "ignored", "files", "skipped"), ())
            _print_json({"ok": False, "errors": refusal.problems, **nothing})
        # The agent would not start with a mistyped flag either, so that too is exit 1.
        raise Refusal(*refusal.problems) from None
    warnings = not_ignored(config.warnings, options.ignore)
    ok = not (options.strict and warnings)
    if options.output == "json":
        _print_json(
            {
                "ok": ok,
                "errors": [],
                "warnings": warnings,
                "ignored": [warning for warning in config.warnings if warning.name in options.ignore],
                "files": config.files,
                "skipped": config.skipped,
            }
        )
    else:
        _print_conclusion(config, options, len(warnings), ok)
    return 0 if ok else 1


def _print_conclusion(config: Config, options: argparse.Namespace, count: int, ok: bool) -> None:
    _print_section("Read, in this order", map(printable, config.files))
    _print_section("Skipped", (f"{printable(entry.path)}: {entry.reason}" for entry in config.skipped))
    chosen = (entry for entry in explain(config.values) if entry.origin not in ("default", entry.field))
    _print_section("Set", (_line(entry, options.offline) for entry in chosen))
    warnings = f"{count or 'no'} warning{'' if count == 1 else 's'}"
    if ignored := len(config.warnings) - count:
        warnings += f" ({ignored} ignored)"
    valid = "valid for kubelet 1.34" if options.offline else "valid"
    print(f"The settings are {valid}, with {warnings}{'' if ok else ', which --strict counts as a failure'}.")


def _print_section(title: str, lines: Iterable[str]) -> None:
    if body := "".join(f"  {line}\n" for line in lines):
        print(f"{title}:\n{body}")


def _load(flags: list[str], options: argparse.Namespace) -> Config:
    config = load(flags, offline=options.offline, as_kubelet=options.offline)
    for warning in not_ignored(config.warnings, options.ignore):
        printing.warn(warning)
    return config


def _entries(config: Config, options: argparse.Namespace, wanted: str = "") -> list[SettingExplanation]:
    entries = explain(config.values, wanted)
    return [entry for entry in entries if wanted or not (options.offline and entry.field in OWN_FLAGS)]


def _line(entry: SettingExplanation, offline: bool) -> str:
    value = "is not set" if entry.value is None else f"= {_shown(entry.value)}"
    unused = "" if offline or entry.acted_on or entry.origin == "default" else "not acted on"
    return (
        f"{printable(entry.field)} {value}  ({'; '.join(filter(None, (entry.origin, entry.note, unused)))})"
    )


def _shown(value: object) -> str:
    return printable(value) if value and isinstance(value, str) else json.dumps(value)


def _print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))
