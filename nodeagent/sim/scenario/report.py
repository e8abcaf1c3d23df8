"""One page with a scenario's results. It has no script, and loads nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from html import escape
from pathlib import Path

from nodeagent import __version__
from nodeagent.model.quantity import format_bytes
from nodeagent.model.times import format_age
from nodeagent.sim.scenario import results
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.outcome import ScenarioOutcome
from nodeagent.sim.scenario.plots import MAX_ROWS, plot_gauge, plot_images
from nodeagent.sim.scenario.results import Run
from nodeagent.sim.scenario.totals import TOTALS
from nodeagent.sim.scenario.units import clock_time

KUBELET_DIFFERENCES = (
    "It looks at images every 5 minutes; nodeagent acts as soon as a mark or an age is reached.",
    "It forgets image ages when it restarts, so frequent restarts turn imageMaximumGCAge off.",
    "It takes a never-used image to be infinitely old; nodeagent counts from when it first saw it.",
    "It adds up listed sizes, blind to shared layers and unpacking; nodeagent measures the disk.",
    "Under disk pressure it removes every unused image; nodeagent removes as few as will do.",
    "It may remove an image that a waiting pod wants, or a sandbox image that is not pinned.",
    "It has no keepImages, and never evicts a static pod.",
)

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_HEADLINES = {"peakDisk", "peakImageDisk", "timeUnderPressure", "pulledAgain", "evictions"}
_LEGEND = (
    "Amber lines are where image collection starts and stops, red lines where eviction starts."
    " Red bands are time under pressure, and each triangle is an eviction; point at it for the reason."
)


def render_report(scenario: Scenario, runs: Sequence[Run]) -> str:
    style = Path(__file__).with_name("report.css").read_text()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{_tag('title', f'{scenario.source}: nodeagent simulate')}<style>{style}</style></head><body>\n"
        + "\n".join(_body(scenario, runs))
        + "\n</body></html>\n"
    )


def _body(scenario: Scenario, runs: Sequence[Run]) -> Iterator[str]:
    labels = [run.label for run in runs]
    facts = f"{format_age(scenario.duration)} simulated, layout {scenario.machine.layout}"
    yield _tag("h1", scenario.source)
    yield _tag(
        "p", f"{facts}, with {' against '.join(labels)}. By the rules of nodeagent {__version__}.", "faint"
    )
    yield _tag("p", scenario.description)
    cards = (_card(name, runs) for name in results.total_names(scenario) if name in _HEADLINES)
    yield f'<div class="cards">{"".join(cards)}</div>'
    tones = {results.show_check(each): "good" if each.met else "bad" for run in runs for each in run.checks}
    yield from _table("Expectations", ("Expect", *labels), results.check_rows(runs), tones=tones)
    yield _tag("h2", "Over time") + _tag("p", _LEGEND, "faint")
    yield from _plots(scenario, runs)
    yield from _table("Totals", ("Total", "Name", *labels), results.total_rows(scenario, runs))
    yield from _table("Settings", ("Setting", *labels), results.setting_rows(runs))
    for run in runs:
        rows = [
            (clock_time(g[0].at_seconds), g[0].reason, results.tell(g))
            for g in results.fold(run.outcome.timeline)
        ]
        yield from _table(f"Timeline with {run.label}", ("Time", "What", "Why"), rows, "timeline")
    yield _tag("h2", "Where the kubelet differs")
    yield _tag(
        "p",
        "These are nodeagent's rules. On the same node, kubelet 1.34 would decide otherwise in these ways:",
    )
    yield f"<ul>{''.join(_tag('li', text) for text in KUBELET_DIFFERENCES)}</ul>"


def _card(name: str, runs: Sequence[Run]) -> str:
    figures = " vs ".join(TOTALS[name].unit.show(run.totals[name]) for run in runs)
    return f"<div>{_tag('span', TOTALS[name].label, 'faint')}{_tag('b', figures)}</div>"


def _plots(scenario: Scenario, runs: Sequence[Run]) -> Iterator[str]:
    """Each is drawn for every run on one scale, so that the eye can compare them."""
    duration, first = scenario.duration, runs[0].outcome

    def each_run(title: str, draw: Callable[[ScenarioOutcome], str], note: str = "") -> str:
        drawings = (
            _tag("h4", run.label) * (len(runs) > 1) + f'<div class="drawing">{draw(run.outcome)}</div>'
            for run in runs
        )
        return _tag("h3", title) + _tag("p", note, "faint") + "".join(drawings)

    for index, gauge in enumerate((*first.disks, first.memory)):
        yield each_run(gauge.title, partial(_usage, index, duration))
    most = max(4, *(run.outcome.pods.peak for run in runs))
    yield each_run(
        first.pods.title, lambda outcome: plot_gauge(outcome.pods, duration, most + -most % 4, str)
    )
    seen = {span.name for run in runs for span in run.outcome.images}
    names = [name for name in scenario.images if name in seen]
    note = "Pale while on the node, strong while a running pod uses it."
    note += f" These are the first {MAX_ROWS} of {len(names)}." * (len(names) > MAX_ROWS)
    yield each_run(
        "Images", lambda outcome: plot_images(names, duration, outcome.images, outcome.image_uses), note
    )


def _usage(index: int, duration: float, outcome: ScenarioOutcome) -> str:
    gauge = (*outcome.disks, outcome.memory)[index]
    pressure = [span for span, threshold in outcome.pressure if gauge.is_watched_by(threshold)]
    evictions = [entry for entry, threshold in outcome.evictions if gauge.is_watched_by(threshold)]
    return plot_gauge(gauge, duration, gauge.capacity, format_bytes, pressure, evictions)


def _table(
    title: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    style: str = "",
    tones: Mapping[str, str] = {},
) -> Iterator[str]:
    if body := "\n".join(
        f"<tr>{''.join(_tag('td', cell, tones.get(cell, '')) for cell in row)}</tr>" for row in rows
    ):
        head = "".join(_tag("th", heading) for heading in headings)
        yield f'{_tag("h2", title)}<table class="{style}"><tr>{head}</tr>\n{body}</table>'


def _tag(name: str, text: str, style: str = "") -> str:
    attributes = f' class="{style}"' if style else ""
    return f"<{name}{attributes}>{escape(text)}</{name}>"
