"""The report's drawings, as inline SVG. Every text goes through `escape`."""

import math
from collections.abc import Callable, Iterable, Sequence
from html import escape

from nodeagent.model.times import format_age
from nodeagent.sim.scenario.outcome import Mark, Span, TimelineEntry, UsageSeries
from nodeagent.sim.scenario.units import DAY, HOUR, MINUTE, WEEK, clock_time

MAX_ROWS = 120

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 1000, 170, 840, 16, 22
_LINE = 13  # the height of a label, and of an image's row
_LONGEST_LABEL = 26
_TICKS = (
    1,
    5,
    15,
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    DAY,
    2 * DAY,
    WEEK,
    4 * WEEK,
    8 * WEEK,
)


class Canvas:
    """Time runs across, on the same scale in every drawing."""

    def __init__(self, title: str, duration: float, height: int) -> None:
        self._title, self._duration, self._height = title, duration, height
        self._parts: list[str] = []
        self.floor = _TOP + height
        step = next(step for step in _TICKS if duration / step <= 10)
        for moment in range(0, int(duration) + 1, step):
            self.line(self.x(moment), _TOP, self.x(moment), self.floor, "grid")
            label = f"{moment // DAY}d" if step >= DAY else format_age(moment)
            self.text(self.x(moment), self.floor + 15, label, "middle")

    def x(self, moment: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * min(moment / self._duration, 1)

    def y(self, share: float) -> float:
        return self.floor - self._height * min(share, 1)

    def line(self, x1: float, y1: float, x2: float, y2: float, style: str) -> None:
        self.path(f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}", style)

    def path(self, steps: str, style: str, tip: str = "") -> None:
        self._parts.append(f'<path class="{style}" d="{steps}">{_tip(tip)}</path>')

    def bar(self, span: Span, top: float, height: float, style: str) -> None:
        left = self.x(span.start)
        width = max(1.5, self.x(span.end) - left)
        tip = f"{span.name}: {clock_time(span.start)} to {clock_time(span.end)}"
        self.path(f"M{left:.1f} {top:.1f}h{width:.1f}v{height}h{-width:.1f}z", style, tip)

    def text(self, x: float, y: float, text: str, anchor: str, style: str = "", tip: str = "") -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
        self._parts.append(f'<text class="{style}" {place}>{escape(text)}{_tip(tip)}</text>')

    def svg(self) -> str:
        box = f"0 0 {_WIDTH} {self.floor + _BOTTOM}"
        return (
            f'<svg viewBox="{box}" role="img" aria-label="{escape(self._title)}">{"".join(self._parts)}</svg>'
        )


def plot_gauge(
    gauge: UsageSeries,
    duration: float,
    top: int,
    show: Callable[[int], str],
    pressure: Iterable[Span] = (),
    evictions: Iterable[TimelineEntry] = (),
) -> str:
    """`top` is the amount at the upper edge."""
    canvas = Canvas(gauge.title, duration, 200 if gauge.marks else 80)
    for span in pressure:
        canvas.bar(span, _TOP, canvas.floor - _TOP, "pressure")
    for amount in sorted({top * quarter // 4 for quarter in range(5)}):
        level = canvas.y(amount / top)
        canvas.line(_LEFT, level, _RIGHT, level, "grid")
        canvas.text(_LEFT - 8, level + 4, show(amount), "end")
    steps = f"M{_LEFT} {canvas.floor}" + "".join(
        f"H{column}" + "".join(f"V{canvas.y(amount / top):.1f}" for amount in amounts)
        for column, amounts in _columns(gauge, canvas).items()
    )
    canvas.path(f"{steps}H{_RIGHT}V{canvas.floor}z", "area")
    canvas.path(f"{steps}H{_RIGHT}", "curve")
    _draw_marks(canvas, gauge.marks, top)
    for x, entry in {round(canvas.x(entry.at_seconds)): entry for entry in evictions}.items():
        tip = f"{clock_time(entry.at_seconds)} {entry.subject.name}: {entry.message}"
        canvas.path(f"M{x} {_TOP}l-5 -10h10z", "eviction", tip)
    return canvas.svg()


def plot_images(
    names: Sequence[str], duration: float, on_node: Iterable[Span], in_use: Iterable[Span]
) -> str:
    rows = {name: _TOP + index * _LINE for index, name in enumerate(names[:MAX_ROWS])}
    canvas = Canvas("Images", duration, len(rows) * _LINE)
    for name, top in rows.items():
        label = name.rpartition("/")[2]
        label = (
            label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}\N{HORIZONTAL ELLIPSIS}"
        )
        canvas.text(_LEFT - 8, top + 10, label, "end", tip=name)
    for spans, style in ((on_node, "kept"), (in_use, "used")):
        for span in spans:
            if span.name in rows:
                canvas.bar(span, rows[span.name] + 2, _LINE - 4, style)
    return canvas.svg()


def _columns(gauge: UsageSeries, canvas: Canvas) -> dict[int, list[int]]:
    """For each column of pixels, its least, its most and its last amount: no peak is lost."""
    columns: dict[int, list[int]] = {}
    for moment, amount in gauge.points:
        least, most, _ = columns.get(column := round(canvas.x(moment)), [amount] * 3)
        columns[column] = [min(least, amount), max(most, amount), amount]
    return {
        column: amounts if amounts[0] < amounts[1] else amounts[2:] for column, amounts in columns.items()
    }


def _draw_marks(canvas: Canvas, marks: Iterable[Mark], top: int) -> None:
    label_at = -math.inf
    for mark in sorted(marks, key=lambda mark: -mark.used):
        level, style = canvas.y(mark.used / top), "evicts" if mark.evicts else "collects"
        label_at = max(level, label_at + _LINE)
        canvas.path(f"M{_LEFT} {level:.1f}H{_RIGHT}L{_RIGHT + 12} {label_at:.1f}", f"mark {style}")
        canvas.text(_RIGHT + 15, label_at + 4, mark.label, "start", style)


def _tip(text: str) -> str:
    return f"<title>{escape(text)}</title>" if text else ""
