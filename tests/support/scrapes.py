"""The monitoring endpoints as their consumers see them.

`Consumers.read` fails on anything in /metrics/resource that they would drop; `Page` reads any metrics page.
"""

import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

KUBELET_ANSWERS = Path(__file__).parents[1] / "cases" / "endpoints"
CPU, MEMORY, START = (
    "container_cpu_usage_seconds_total",
    "container_memory_working_set_bytes",
    "container_start_time_seconds",
)
UNSTAMPED = (START, "resource_scrape_error")
_LABEL = r'[a-z]+="(?:[^"\\\n]|\\[\\"n])*"'
_LINE = re.compile(rf"# (HELP|TYPE) .+|[a-z_]+(\{{{_LABEL}(,{_LABEL})*\}})? [-+.\de]+( \d+)?")


class Scrape:
    def __init__(self, body):
        text = body.decode()
        assert text.endswith("\n")
        for line in text[:-1].split("\n"):
            assert _LINE.fullmatch(line), f"malformed line: {line!r}"
        self.samples = {}
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                key = (sample.name, *(sample.labels.get(name) for name in ("namespace", "pod", "container")))
                assert key not in self.samples, f"repeated series: {key}"
                self.samples[key] = sample

    def get(self, name, pod=None, container=None, namespace="default"):
        return self.samples.get((name, namespace if pod else None, pod, container))

    def pods(self, name=CPU):
        return {pod for series, _, pod, _ in self.samples if series == name}

    def shapes(self):
        return {(s.name, tuple(s.labels), s.timestamp is not None) for s in self.samples.values()}

    @property
    def failed(self):
        return self.get("resource_scrape_error").value == 1


class Consumers:
    """The rules of Prometheus and metrics-server, over a run of scrapes."""

    def __init__(self):
        self._latest = {}

    def read(self, body):
        scrape = Scrape(body)
        if scrape.failed:
            assert len(scrape.samples) == 1, "a failed scrape holds only the error gauge"
            return scrape
        _check_point(scrape.get("node_cpu_usage_seconds_total"), scrape.get("node_memory_working_set_bytes"))
        for labels in {key[1:] for key in scrape.samples if key[0].startswith("container_")}:
            assert None not in labels, f"a label is missing: {labels}"
            _check_point(scrape.samples.get((CPU, *labels)), scrape.samples.get((MEMORY, *labels)))
            self._check_restart(scrape, labels)
        for key, sample in scrape.samples.items():
            assert (sample.timestamp is None) == (sample.name in UNSTAMPED), f"wrongly stamped: {sample}"
            if sample.timestamp and (before := self._latest.get(key)):
                assert sample.timestamp >= before.timestamp, f"time went back: {sample}"
                assert sample.timestamp > before.timestamp or sample == before, f"two values: {sample}"
        self._latest |= scrape.samples
        return scrape

    def _check_restart(self, scrape, labels):
        start, cpu = scrape.samples[START, *labels], scrape.samples[CPU, *labels]
        if earlier_start := self._latest.get((START, *labels)):
            assert start.value >= earlier_start.value, f"the start time moved back: {labels}"
            if start.value == earlier_start.value:
                assert cpu.value >= self._latest[CPU, *labels].value, f"the counter fell: {labels}"


def _check_point(cpu, memory):
    assert cpu and memory, f"CPU or memory is missing: {cpu or memory}"
    assert cpu.value > 0 and memory.value > 0, f"a zero: {cpu}, {memory}"
    assert cpu.timestamp == memory.timestamp, f"stamped apart: {cpu}, {memory}"


def key_paths(value, path=""):
    """Where a JSON document has values, and their types: {".pods[].cpu.time: str", ...}."""
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in key_paths(inner, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for inner in value for found in key_paths(inner, f"{path}[]")}
    return {f"{path}: {type(value).__name__}"}


def kubelet_summary_paths():
    """Those of a recorded kubelet summary. It had cgroup v1, so its PSI means are all the integer 0."""
    recorded = json.loads((KUBELET_ANSWERS / "stats-summary.json").read_text())
    return {re.sub(r"(\.avg\d+): int", r"\1: float", path) for path in key_paths(recorded)}


class Page:
    def __init__(self, body):
        text = body.decode()
        self.types = dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE))
        lines = "".join(f"{line}\n" for line in text.split("\n") if not line.startswith("#"))
        self.samples = [s for family in text_string_to_metric_families(lines) for s in family.samples]
        series = {(sample.name, frozenset(sample.labels.items())) for sample in self.samples}
        assert len(series) == len(self.samples), "a series is repeated"

    @classmethod
    def of_kubelet(cls, name):
        return cls((KUBELET_ANSWERS / f"metrics-{name}.txt").read_bytes())

    def find(self, name, /, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, /, **labels):
        """Of the one series that matches; None if there is none."""
        found = self.find(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def pods(self):
        return {sample.labels["pod"] for sample in self.samples if sample.labels.get("pod")}

    def shapes(self, **labels):
        """For each series: its name, which labels it has and fills, and whether it carries a time."""
        return {
            (s.name, tuple((key, bool(value)) for key, value in sorted(s.labels.items())), bool(s.timestamp))
            for s in self.samples
            if labels.items() <= s.labels.items()
        }
