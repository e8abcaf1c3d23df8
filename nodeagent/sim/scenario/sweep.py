"""Every combination of some settings' values, and which of them no other beats."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml
from msgspec import Struct

from nodeagent.config.decode import INTEGER_RANGES
from nodeagent.config.fields import FIELDS, FLAGS, MAP_TYPES, OBJECT_TYPES, ConfigField
from nodeagent.config.flags import parse_flag_value
from nodeagent.config.merge import merge_patch
from nodeagent.config.releases import setting_history
from nodeagent.config.sources import HEADER, File
from nodeagent.config.spelling import did_you_mean, printable, quoted
from nodeagent.config.values import Origin
from nodeagent.documents import Document, KeyPath
from nodeagent.model.problem import Problem, UsageError
from nodeagent.sim.scenario.results import Run

SOURCE = "--sweep"
MAX_COMBINATIONS = 256
UNBEATEN = "A combination is unbeaten if no other is as good in every total and better in one."

_SWEPT = {name: f for name, f in FIELDS.items() if not f.flag_only and f.type not in OBJECT_TYPES}
_SINGLE_VALUES = (*INTEGER_RANGES, "bool", "duration", "quantity", "string")
_EXAMPLE = "imageGCHighThresholdPercent=75,85 or evictionHard.nodefs.available=5%,10%"


class Axis(Struct, frozen=True):
    """A field, or one key of a map, with the values to try."""

    field: ConfigField
    key: str
    values: dict[str, Any]  # by the text that was given

    @property
    def name(self) -> str:
        return f"{self.field.name}.{self.key}" if self.key else self.field.name

    def patch(self, text: str) -> Any:
        value = {self.key: self.values[text]} if self.key else self.values[text]
        for step in reversed(self.field.path):
            value = {step: value}
        return value


class _SweptFile(File, frozen=True):
    def origin(self, path: KeyPath) -> Origin:
        return Origin(self.path)  # it has no lines


class Combination(Struct, frozen=True):
    values: dict[str, str]  # by the name of the axis
    content: dict[str, Any]  # of a drop-in

    @property
    def label(self) -> str:
        return " ".join(f"{name}={text}" for name, text in self.values.items())

    @property
    def file(self) -> File:
        return _SweptFile(SOURCE, Document(self.content), is_drop_in=True)

    @property
    def drop_in(self) -> str:
        return yaml.safe_dump(self.content, sort_keys=False)


class Candidate(Struct, frozen=True):
    number: int
    combination: Combination
    run: Run
    unbeaten: bool


class Sweep(Struct, frozen=True):
    """The combinations under one set of rules."""

    measures: tuple[str, ...]
    candidates: tuple[Candidate, ...]
    chosen: Candidate

    def verdict(self, candidate: Candidate) -> str:
        words = {
            "chosen": candidate is self.chosen,
            "unbeaten": candidate.unbeaten,
            f"{len(candidate.run.misses)} NOT MET": bool(candidate.run.misses),
        }
        return ", ".join(word for word, holds in words.items() if holds)

    def share(self, candidate: Candidate, measure: str) -> float:
        """Of the largest figure that any combination has."""
        most = max(each.run.totals[measure] for each in self.candidates)
        return candidate.run.totals[measure] / most if most else 0

    def idle_settings(self) -> Iterator[str]:
        """Those whose value changed no total, whatever the others were."""
        for name in self.chosen.combination.values:
            alike: dict[tuple[str, ...], list[dict[str, float]]] = {}
            for each in self.candidates:
                others = tuple(text for other, text in each.combination.values.items() if other != name)
                alike.setdefault(others, []).append(each.run.totals)
            compared = [totals for totals in alike.values() if len(totals) > 1]
            if compared and all(each == totals[0] for totals in compared for each in totals):
                yield name

    def as_json(self) -> dict[str, object]:
        return {
            "rules": self.chosen.run.rules.name,
            "combinations": [
                {
                    "number": each.number,
                    "configuration": each.run.configuration,
                    "settings": each.combination.values,
                    "unbeaten": each.unbeaten,
                }
                for each in self.candidates
            ],
            "chosen": self.chosen.number,
            "dropIn": self.chosen.combination.drop_in,
        }


def parse_axes(texts: Sequence[str], flags: Mapping[str, str]) -> list[Axis]:
    """`flags` are the kubelet flags beside them. Raises UsageError."""
    axes: dict[str, Axis] = {}
    for axis in map(_axis, texts):
        if axis.name in axes:
            raise _mistake(axis.name, "this setting is swept twice", "List all its values in one --sweep.")
        if axis.field.flag in flags and axis.field.type != "gates":
            raise _mistake(axis.name, f"{axis.field.flag} would override every value", "Leave that flag out.")
        axes[axis.name] = axis
    if (count := math.prod(len(axis.values) for axis in axes.values())) > MAX_COMBINATIONS:
        raise _mistake(
            "", f"these are {count} combinations, and the limit is {MAX_COMBINATIONS}", "Try fewer values."
        )
    return list(axes.values())


def combinations(axes: Sequence[Axis]) -> Iterator[Combination]:
    for texts in itertools.product(*(axis.values for axis in axes)):
        content: dict[str, Any] = dict(HEADER)
        for axis, text in zip(axes, texts, strict=True):
            content = merge_patch(content, axis.patch(text))
        yield Combination({axis.name: text for axis, text in zip(axes, texts, strict=True)}, content)


def rank(played: Sequence[tuple[Combination, Run]], measures: Sequence[str], choice: int | None) -> Sweep:
    """Without a `choice`, the fewest missed expectations win, and then `measures` in their order."""
    figures = [[run.totals[name] for name in measures] for _, run in played]
    candidates = tuple(
        Candidate(index + 1, combination, run, not any(_beats(other, figures[index]) for other in figures))
        for index, (combination, run) in enumerate(played)
    )
    best = min(candidates, key=lambda each: (len(each.run.misses), figures[each.number - 1]))
    return Sweep(tuple(measures), candidates, best if choice is None else candidates[choice - 1])


def _beats(one: Sequence[float], other: Sequence[float]) -> bool:
    return one != other and all(mine <= theirs for mine, theirs in zip(one, other, strict=True))


def _axis(text: str) -> Axis:
    name, _, listed = (part.strip() for part in text.partition("="))
    texts = [each.strip() for each in listed.split(",")]
    if not all(texts):
        raise _mistake("", f"expected FIELD=A,B,C, found {quoted(text)}", f"Write it as in {_EXAMPLE}.")
    field, key = _field(name)
    kind = {"gates": "bool"}.get(field.type, "string") if key else field.type
    if kind not in _SINGLE_VALUES:
        remedy = f"Name one key, as in {_EXAMPLE}." if kind in MAP_TYPES else "Use --compare for it."
        raise _mistake(name, "only a setting with a single value can be swept", remedy)
    try:
        parsed = {each: parse_flag_value(kind, each, None) for each in texts}
    except ValueError as error:
        raise _mistake(name, str(error)) from None
    # Text stays as it was written: 168h, and not 168h0m0s.
    return Axis(
        field, key, {each: each if isinstance(value, str) else value for each, value in parsed.items()}
    )


def _field(name: str) -> tuple[ConfigField, str]:
    """By its name or its flag. What follows a map's name is a key."""
    by_flag = FLAGS.get(f"--{name.lstrip('-')}")
    if field := _SWEPT.get(by_flag.name if by_flag else name):
        return field, ""
    for field in _SWEPT.values():
        if field.type in MAP_TYPES and name.startswith(f"{field.name}."):
            return field, name.removeprefix(f"{field.name}.")
    if history := setting_history(name.lstrip("-")):
        raise _mistake(name, f"this {history}, so kubelet 1.34 does not have it")
    remedy = did_you_mean(name.partition(".")[0], _SWEPT, "'nodeagent config show' lists the fields.")
    raise _mistake(name, "no field of a drop-in has this name", remedy)


def _mistake(field: str, message: str, remedy: str = "") -> UsageError:
    return UsageError(Problem(message, remedy, SOURCE, field=printable(field)))
