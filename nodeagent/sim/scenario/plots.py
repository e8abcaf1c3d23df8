"""The report's drawings, as inline SVG. Every text goes through `escape`.

Places across are percentages, so a drawing takes any width and its text keeps its size. Labels lie outside
it, in margins that the style sheet leaves.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from html import escape

from nodeagent.model.times import format_age
from nodeagent.sim.scenario.outcome import Span, ThresholdLine, TimelineEntry, UsageSeries
from nodeagent.sim.scenario.units import DAY, HOUR, MINUTE, WEEK, clock_time

MAX_ROWS = 120

_COLUMNS = 700  # the steps across, of a curve
_TOP, _BOTTOM = 16, 22
_LINE = 13  # the height of a label, and of an image's row
_LONGEST_LABEL = 24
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
        for number, moment in enumerate(range(0, int(duration) + 1, step)):
            x = self.x(moment)
            self.add("line", "grid", x1=x, x2=x, y1=_TOP, y2=self.floor)
            label = f"{moment // DAY}d" if step >= DAY else format_age(moment)
            self.add("text", "tick minor" if number % 2 else "tick", label, x=x, y=self.floor + 15)

    def across(self, moment: float) -> float:
        return min(moment / self._duration, 1)

    def x(self, moment: float) -> str:
        return f"{self.across(moment):.2%}"

    def y(self, share: float) -> float:
        return round(self.floor - self._height * min(share, 1), 1)

    def add(self, name: str, kind: str, text: str = "", tip: str = "", **attributes: object) -> None:
        written = "".join(f' {key}="{escape(str(value))}"' for key, value in attributes.items())
        title = f"<title>{escape(tip)}</title>" if tip else ""
        self._parts.append(f'<{name} class="{kind}"{written}>{escape(text)}{title}</{name}>')

    def level(self, y: float, kind: str) -> None:
        self.add("line", kind, x1=0, x2="100%", y1=y, y2=y)

    def label(self, y: float, text: str, tip: str = "") -> None:
        self.add("text", "label", text, tip, x=-6, y=y)

    def bar(self, span: Span, top: float, height: float, kind: str) -> None:
        width = self.across(span.end) - self.across(span.start)
        tip = f"{span.name}: {clock_time(span.start)} to {clock_time(span.end)}"
        self.add(
            "rect",
            kind,
            tip=tip,
            x=self.x(span.start),
            y=top,
            width=f"{max(width, 0.002):.2%}",
            height=height,
        )

    def curve(self, steps: str) -> None:
        """`steps` are in columns across, which are stretched to the width."""
        self._parts.append(
            f'<svg viewBox="0 0 {_COLUMNS} {self.floor}" height="{self.floor}" preserveAspectRatio="none">'
            f'<path class="area" d="{steps}V{self.floor}z"/><path class="curve" d="{steps}"/></svg>'
        )

    def svg(self) -> str:
        size = f'width="100%" height="{self.floor + _BOTTOM}"'
        return f'<svg {size} role="img" aria-label="{escape(self._title)}">{"".join(self._parts)}</svg>'


def plot_gauge(
    gauge: UsageSeries,
    duration: float,
    top: int,
    show: Callable[[int], str],
    pressure: Iterable[Span] = (),
    evictions: Iterable[TimelineEntry] = (),
) -> str:
    """`top` is the amount at the upper edge."""
    canvas = Canvas(gauge.title, duration, 160 if gauge.thresholds else 70)
    for span in pressure:
        canvas.bar(span, _TOP, canvas.floor - _TOP, "pressure")
    for amount in sorted({top * quarter // 4 for quarter in range(5)}):
        canvas.level(level := canvas.y(amount / top), "grid")
        canvas.label(level + 4, show(amount))
    steps = "".join(
        f"H{column}" + "".join(f"V{canvas.y(amount / top)}" for amount in amounts)
        for column, amounts in _columns(gauge, canvas).items()
    )
    canvas.curve(f"M0 {canvas.floor}{steps}H{_COLUMNS}")
    key = _draw_thresholds(canvas, gauge.thresholds, top)
    for entry in evictions:
        tip = f"{clock_time(entry.at_seconds)} {entry.subject.name}: {entry.message}"
        place = f"translate: {canvas.x(entry.at_seconds)}"
        canvas.add("path", "eviction", tip=tip, d=f"M0 {_TOP}l-5 -10h10z", style=place)
    return f'<div class="drawing">{canvas.svg()}</div>{key}'


def plot_images(
    names: Sequence[str], duration: float, on_node: Iterable[Span], in_use: Iterable[Span]
) -> str:
    rows = {name: _TOP + index * _LINE for index, name in enumerate(names[:MAX_ROWS])}
    canvas = Canvas("Images", duration, len(rows) * _LINE)
    for name, top in rows.items():
        label = name.rpartition("/")[2]
        if len(label) > _LONGEST_LABEL:  # the end has the tag, which tells images apart
            label = f"{label[:8]}\N{HORIZONTAL ELLIPSIS}{label[9 - _LONGEST_LABEL :]}"
        canvas.label(top + 10, label, name)
    for spans, kind in ((on_node, "kept"), (in_use, "used")):
        for span in spans:
            if span.name in rows:
                canvas.bar(span, rows[span.name] + 2, _LINE - 4, kind)
    return f'<div class="drawing images">{canvas.svg()}</div>'


def _columns(gauge: UsageSeries, canvas: Canvas) -> dict[int, list[int]]:
    """For each column, its least, its most and its last amount: no peak is lost."""
    columns: dict[int, list[int]] = {}
    for moment, amount in gauge.points:
        least, most, _ = columns.get(column := round(_COLUMNS * canvas.across(moment)), [amount] * 3)
        columns[column] = [min(least, amount), max(most, amount), amount]
    return {
        column: amounts if amounts[0] < amounts[1] else amounts[2:] for column, amounts in columns.items()
    }


def _draw_thresholds(canvas: Canvas, lines: Iterable[ThresholdLine], top: int) -> str:
    """Returns a key, which a narrow screen shows in place of the labels beside the lines."""
    label_at, key = -math.inf, ""
    for line in sorted(lines, key=lambda line: -line.used):
        level, kind = canvas.y(line.used / top), "evicts" if line.evicts else "collects"
        label_at = max(level, label_at + _LINE)
        canvas.level(level, f"threshold {kind}")
        leader = f"M0 {level}L12 {label_at}"
        canvas.add("path", f"threshold beside {kind}", d=leader, style="translate: 100%")
        canvas.add("text", f"beside {kind}", line.label, x="100%", dx=15, y=label_at + 4)
        key += f'<span class="{kind}">{escape(line.label)}</span>'
    return f'<p class="key">{key}</p>' if key else ""
