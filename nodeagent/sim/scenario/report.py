"""One page with a scenario's results. It has no script, and loads nothing."""

import re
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
from nodeagent.sim.scenario.sweep import UNBEATEN, Sweep
from nodeagent.sim.scenario.totals import TOTALS
from nodeagent.sim.scenario.units import clock_time

KUBELET_DIFFERENCES = (
    "It looks at images every 5 minutes; nodeagent acts as soon as a threshold or an age is reached.",
    "It forgets image ages when it restarts, so frequent restarts turn imageMaximumGCAge off.",
    "It sees only containers that exist when image GC runs, so a short job or waiting pod protects no image.",
    "It takes a never-used image to be infinitely old; nodeagent counts from when it first saw it.",
    "It adds up listed sizes, blind to shared layers and unpacking; nodeagent measures the disk.",
    "It reads the eviction signals every 10 s, and reclaims nothing for a disk while memory is short.",
    "Under disk pressure it removes every unused image; nodeagent removes as few as will do.",
    "After reclaiming it evicts a pod if any threshold is met, even that of another disk.",
    "It neither removes a running pod's dead container, nor counts it against that pod.",
    "For a disk that holds only images it ranks pods by priority; nodeagent also by what each would free.",
    "It has no keepImages, and never evicts a static pod.",
)

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\.)")  # where a field's name may break
_LEGEND = (
    "Amber lines are where image GC starts and stops, red lines where eviction starts. Red bands are"
    " time under pressure, and each triangle is a pod that was evicted for it; point at one for the reason."
)


def render_report(
    scenario: Scenario, runs: Sequence[Run], sweeps: Sequence[Sweep] = (), warnings: Sequence[str] = ()
) -> str:
    """Of a sweep, `runs` are the chosen ones."""
    style = Path(__file__).with_name("report.css").read_text()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{_tag('title', f'{scenario.source}: nodeagent simulate')}<style>{style}</style></head><body>\n"
        + "\n".join(_body(scenario, runs, sweeps, warnings))
        + "\n</body></html>\n"
    )


def _body(
    scenario: Scenario, runs: Sequence[Run], sweeps: Sequence[Sweep], warnings: Sequence[str]
) -> Iterator[str]:
    labels = results.labels(runs)
    names = [_tag("span", label, f"run run-{number}") for number, label in enumerate(labels)]
    facts = f"{format_age(scenario.duration)} simulated, layout {scenario.machine.layout}"
    yield _tag("h1", scenario.source)
    yield _tag("p", f"{facts}, by {results.rules_used(runs)}. Made by nodeagent {__version__}.", "faint")
    yield _tag("p", scenario.description)
    yield from (_tag("p", warning, "warning") for warning in warnings)
    for sweep in sweeps:
        yield from _sweep(sweep)
    if sweeps:
        yield _tag("h2", "The chosen settings, in detail")
    differing = results.setting_rows(results.differing_settings(runs), runs)
    yield from _table("Settings that differ", ("Setting", *names), differing)
    cards = "".join(_card(name, runs, names) for name in results.measures(scenario, runs))
    yield f'<div class="cards">{cards}</div>'
    tones = {results.show_check(each): "good" if each.met else "bad" for run in runs for each in run.checks}
    yield from _table("Expectations", ("Expect", *names), results.check_rows(runs), tones=tones)
    yield _tag("h2", "Over time") + _tag("p", _LEGEND, "faint")
    yield from _plots(scenario, runs, names)
    yield from _table("Totals", ("Total", "Name", *names), results.total_rows(scenario, runs), "totals")
    shared = results.setting_rows(results.shared_settings(runs), runs)
    yield from _table("Other settings" if differing else "Settings", ("Setting", *names), shared)
    for run, label in zip(runs, labels, strict=True):
        rows = [
            (clock_time(g[0].at_seconds), g[0].reason, results.tell(g))
            for g in results.fold(run.outcome.timeline)
        ]
        yield from _table(f"Timeline with {label}", ("Time", "What", "Why"), rows, "timeline")
    yield _tag("h2", "Where the kubelet differs")
    yield _tag("p", "With --rules kubelet, the simulation decides as kubelet 1.34 does:")
    yield f"<ul>{''.join(_tag('li', text) for text in KUBELET_DIFFERENCES)}</ul>"


def _card(total: str, runs: Sequence[Run], names: Sequence[str]) -> str:
    """What is shown decides, so that two equal figures are never called better and worse."""
    shown = [run.show(total) for run in runs]
    least = min(runs, key=lambda run: run.totals[total]).show(total)
    if len(runs) == 1:
        lines = _tag("b", least)
    elif len(set(shown)) == 1:
        lines = _tag("b", least) + _tag("span", "the same in each run", "faint")
    else:
        praise = _tag("span", "better" if len(runs) == 2 else "best", "good")
        lines = "".join(
            f"<p>{name}{_tag('b', figure, 'good' * (figure == least))} {praise * (figure == least)}</p>"
            for figure, name in zip(shown, names, strict=True)
        )
    return f"<div>{_tag('span', TOTALS[total].label, 'faint')}{lines}</div>"


def _sweep(sweep: Sweep) -> Iterator[str]:
    chosen = sweep.chosen
    yield _tag("h2", f"{len(sweep.candidates)} combinations, by {chosen.run.rules.title}")
    yield _tag("p", f"{UNBEATEN} Those have green bars. Shorter is better.", "faint")
    settings = (_JOINT.sub("<wbr>", escape(name)) for name in chosen.combination.values)
    headings = ("#", *settings, *(TOTALS[name].label for name in sweep.measures), "")
    yield f'<table class="sweep"><tr>{"".join(f"<th>{heading}</th>" for heading in headings)}</tr>'
    for each in sweep.candidates:
        values = each.combination.values
        yield f'<tr class="{"unbeaten" * each.unbeaten} {"chosen" * (each is chosen)}">'
        yield _tag("td", str(each.number))
        yield from (f'<td data-name="{escape(name)}">{escape(text)}</td>' for name, text in values.items())
        for name in sweep.measures:
            bar = f'<i style="width: {sweep.share(each, name):.1%}"></i>'
            yield f'<td class="measure" data-name="{TOTALS[name].label}">{each.run.show(name)}{bar}</td>'
        yield f"{_tag('td', sweep.verdict(each), 'verdict')}</tr>"
    yield "</table>"
    yield _tag("h3", f"Number {chosen.number}, as a drop-in") + _tag("pre", chosen.combination.drop_in)


def _plots(scenario: Scenario, runs: Sequence[Run], names: Sequence[str]) -> Iterator[str]:
    """Each is drawn for every run on one scale, so that the eye can compare them."""
    duration, first = scenario.duration, runs[0].outcome
    captions = [f"<h4>{name}</h4>" * (len(runs) > 1) for name in names]

    def each_run(title: str, draw: Callable[[ScenarioOutcome], str], note: str = "") -> str:
        drawings = (
            f'<div class="run-{number}">{captions[number]}{draw(run.outcome)}</div>'
            for number, run in enumerate(runs)
        )
        return _tag("h3", title) + _tag("p", note, "faint") + "".join(drawings)

    for index, gauge in enumerate((*first.disks, first.memory)):
        yield each_run(gauge.title, partial(_usage, index, duration))
    most = max(4, *(run.outcome.pods.peak for run in runs))
    yield each_run(
        first.pods.title, lambda outcome: plot_gauge(outcome.pods, duration, most + -most % 4, str)
    )
    seen = {span.name for run in runs for span in run.outcome.images}
    images = [name for name in scenario.images if name in seen]
    note = "Pale while on the node, strong while a running pod uses it."
    note += f" These are the first {MAX_ROWS} of {len(images)}." * (len(images) > MAX_ROWS)
    yield each_run(
        "Images", lambda outcome: plot_images(images, duration, outcome.images, outcome.image_uses), note
    )


def _usage(index: int, duration: float, outcome: ScenarioOutcome) -> str:
    gauge = (*outcome.disks, outcome.memory)[index]
    pressure = [span for span, threshold in outcome.pressure if gauge.is_watched_by(threshold)]
    evictions = [entry for entry, threshold in outcome.evictions if gauge.is_watched_by(threshold)]
    return plot_gauge(gauge, duration, gauge.capacity, format_bytes, pressure, evictions)


def _table(
    title: str,
    heading_markup: Sequence[str],
    rows: Iterable[Sequence[str]],
    style: str = "",
    tones: Mapping[str, str] = {},
) -> Iterator[str]:
    if body := "\n".join(
        f"<tr>{''.join(_tag('td', cell, tones.get(cell, '')) for cell in row)}</tr>" for row in rows
    ):
        head = "".join(f"<th>{heading}</th>" for heading in heading_markup)
        yield f'{_tag("h2", title)}<table class="{style}"><tr>{head}</tr>\n{body}</table>'


def _tag(name: str, text: str, style: str = "") -> str:
    attributes = f' class="{style}"' if style else ""
    return f"<{name}{attributes}>{escape(text)}</{name}>"
