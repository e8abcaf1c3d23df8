"""/metrics/resource as its two consumers see it. `Consumers.read` fails on anything they would drop."""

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
    """Those of a recorded kubelet summary, less what we do not report."""
    recorded = json.loads((KUBELET_ANSWERS / "stats-summary.json").read_text())
    left_out = re.compile(r"\.(psi|io|volume|logs|ephemeral-storage)\b")
    return {path for path in key_paths(recorded) if not left_out.search(path)}
