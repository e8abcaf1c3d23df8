"""The text of /metrics/cadvisor."""

import io
from collections.abc import Iterable

from msgspec import Struct, structs

from nodeagent.host.seam import MachineFacts
from nodeagent.stats.cadvisor.families import FAMILIES, Family, Value
from nodeagent.stats.cadvisor.rows import Labels, Row
from nodeagent.stats.exposition import escape, heading


class CgroupSurvey(Struct, frozen=True):
    rows: list[Row]
    runtime_families: dict[str, Family]


def render(survey: CgroupSurvey | None, facts: MachineFacts, machine_labels: dict[str, str]) -> bytes:
    """None is a survey that failed. Takes tens of milliseconds on a full node."""
    page = io.BytesIO()
    if survey:
        labelled = [(row, _RowLabels(row)) for row in survey.rows]
        for name, family in sorted((FAMILIES | survey.runtime_families).items()):
            page.write(_family(name, family, labelled).encode(errors="replace"))
    labels = _braced(machine_labels.items())
    for name, text, sample in (
        (
            "container_scrape_error",
            "1 if the figures could not be gathered, otherwise 0.",
            f" {int(not survey)}",
        ),
        ("machine_cpu_cores", "Logical CPUs.", f"{labels} {facts.cpus}"),
        ("machine_memory_bytes", "Memory installed.", f"{labels} {facts.memory}"),
        ("machine_swap_bytes", "Swap space.", f"{labels} {facts.swap}"),
    ):
        page.write(f"{heading(name, 'gauge', text)}{name}{sample}\n".encode(errors="replace"))
    return page.getvalue()


class _RowLabels(dict[Labels, str]):
    """The text of a row's labels together with some more, made once."""

    def __init__(self, row: Row) -> None:
        self._own = structs.asdict(row.identity).items()

    def __missing__(self, more: Labels) -> str:
        self[more] = _braced((*self._own, *more))
        return self[more]


def _braced(labels: Iterable[tuple[str, str]]) -> str:
    return "{" + ",".join(f'{name}="{escape(value)}"' for name, value in sorted(labels)) + "}"


def _family(name: str, family: Family, labelled: list[tuple[Row, _RowLabels]]) -> str:
    lines = []
    for row, labels in labelled:
        end = f" {row.stamp}\n" if family.stamped else "\n"
        for more, value in _samples(name, family, row):
            if value is not None:
                lines.append(f"{name}{labels[more]} {value}{end}")
    return heading(name, family.kind, family.help) + "".join(lines) if lines else ""


def _samples(name: str, family: Family, row: Row) -> Iterable[tuple[Labels, Value]]:
    own = family.samples(row)
    if name not in row.reported:
        return own
    # CRI carries whole numbers, and a rate of whole seconds is of no use.
    if name.endswith("_seconds_total") and any(value is not None for _, value in own):
        return own
    return [(sample.labels, sample.value) for sample in row.reported[name]]
