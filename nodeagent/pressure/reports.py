"""What /nodeagent/v1/pressure takes and answers. The command imports this too."""

from msgspec import Struct

from nodeagent.config.settings import Threshold
from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.config.syntax import parse_threshold
from nodeagent.model.problem import Problem, UsageError
from nodeagent.model.times import SECOND, parse_duration
from nodeagent.pressure.signals import RESOURCES


class ReportPart(Struct, frozen=True, rename="camel"):
    pass


class ThresholdReport(ReportPart, frozen=True):
    kind: str  # hard or soft
    value: str  # as configured
    amount: int
    grace_seconds: float
    state: str  # Clear, InGrace or Due


class SignalReport(ReportPart, frozen=True):
    signal: str
    available: int
    capacity: int
    mountpoint: str  # empty unless it is a disk's
    thresholds: tuple[ThresholdReport, ...]


class ConditionReport(ReportPart, frozen=True):
    type: str
    message: str
    clears_at: str  # empty while a threshold is met


class OverrideReport(ReportPart, frozen=True):
    signal: str
    value: str
    until: str  # empty: until it is cleared


class PressureReport(ReportPart, frozen=True):
    observe_only: bool
    signals: tuple[SignalReport, ...]
    conditions: tuple[ConditionReport, ...]  # those that are raised
    overrides: tuple[OverrideReport, ...]


def parse_signal(text: str) -> str:
    """Raises UsageError, as do the other two."""
    if text not in RESOURCES:
        remedy = did_you_mean(text, RESOURCES) or f"The signals are: {', '.join(RESOURCES)}."
        raise UsageError(Problem(f"{quoted(text)} is not a signal", remedy))
    return text


def parse_figures(pairs: list[str]) -> dict[str, Threshold]:
    """Each is SIGNAL=VALUE."""
    figures: dict[str, Threshold] = {}
    for pair in pairs or [""]:
        name, _, value = pair.partition("=")
        if not value:
            raise UsageError(
                Problem(f"{quoted(pair)} is not SIGNAL=VALUE", "Write it like imagefs.available=8%.")
            )
        if parse_signal(name) in figures:
            raise UsageError(Problem("is given twice", "Give it once.", field=name))
        try:
            figure = figures[name] = parse_threshold(value)
        except (ValueError, OverflowError) as error:
            raise UsageError(Problem(str(error), field=name)) from None
        if figure.count < 0 or not 0 <= figure.fraction <= 1:
            remedy = "Give a quantity from 0 up, or 0% to 100%."
            raise UsageError(Problem(f"{quoted(value)} is out of range", remedy, field=name))
    return figures


def parse_lifetime(text: str | None) -> float:
    """Seconds; 0 if none is given."""
    if text is None:
        return 0
    try:
        seconds = parse_duration(text) / SECOND
    except ValueError as error:
        raise UsageError(Problem(str(error), field="--for")) from None
    if seconds <= 0:
        raise UsageError(
            Problem("must be above zero", "Leave it out for an override without an end.", field="--for")
        )
    return seconds
