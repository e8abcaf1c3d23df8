"""/stats/summary, /metrics/resource and /metrics/cadvisor.

Two labs never use the same CPU time or memory. So the kernel's counters are read before and after the agent
has sampled, and a figure that lies between them, within sampling error, is shown as RIGHT. A figure that is
settled by the pod's spec is shown as it is, and of any other only that it is a number.
"""

import math
import re
import time
from datetime import datetime

from nodeagent.testing import wait_until
from tests.support.parity.inspect_node import cgroups
from tests.support.scrapes import Page

RIGHT, NUMBER = "as the kernel has it", "a number"
_PATIENCE = 35  # cAdvisor looks at an idle container every 15 s, give or take
_MEMORY_ERROR = 2 << 20  # the kernel charges in batches for each CPU, and probes come and go
_AS_IN_SUMMARY = {
    "cpu_usage_seconds_total": ("usageCoreNanoSeconds", 1e9),
    "memory_working_set_bytes": ("workingSetBytes", 1),
    "memory_usage_bytes": ("usageBytes", 1),
    "memory_rss": ("rssBytes", 1),
}
_SETTLED_SERIES = re.compile(r"_spec_|^machine_|_threads_max|_swap_limit_|scrape_error")
_SETTLED_KEYS = ("capacityBytes", "inodes", "maxpid")
_ROW_LABELS = ("id", "name", "image", "container", "pod", "namespace")


class Bounds:
    """What one cgroup's counters were at each reading."""

    def __init__(self, lab, cgroup):
        self._lab, self.cgroup, self._readings = lab, cgroup, []
        self.read()

    def read(self):
        if self.cgroup and (counters := cgroups.counters(self._lab, self.cgroup)):
            self._readings.append(counters)

    def judge(self, name, value):
        readings = [each[name] for each in self._readings if name in each]
        if not readings:
            return NUMBER if value >= 0 else "negative"
        low, high = min(readings), max(readings)
        error = high * 0.1 + (_MEMORY_ERROR if name.endswith("Bytes") else 0)
        # The words are the same in each play, or the plays would not add up to one difference.
        if value < low - error or (value <= 0 < low and name != "rssBytes"):
            return "too low"
        return RIGHT if value <= high + error else "too high"


class PodFigures:
    def __init__(self, side, pods, in_runtime):
        self._side, self._pods, self._since = side, pods, math.ceil(time.time())
        self._rows = {name: self._rows_of(pods[name], in_runtime[name]) for name in pods}

    def _rows_of(self, pod, in_runtime):
        """For a pod that runs: "pod", "sandbox" and "containers/<name>" -> Bounds."""
        lab, sandbox = self._side.lab, in_runtime.sandboxes[-1:]
        if not (sandbox and sandbox[0].is_running):
            return {}
        running = {
            f"containers/{name}": each.cgroup for name, each in in_runtime.latest.items() if each.is_running
        }
        own = {"pod": cgroups.path_of_pod(lab, pod["metadata"]["uid"]), "sandbox": sandbox[0].cgroup}
        return {row: Bounds(lab, cgroup) for row, cgroup in (own | running).items()}

    def _summary(self):
        answer = self._side.get("/stats/summary")
        return answer.status == 200 and answer.json()

    def measured(self):
        """Only of the pods that run: one that has ended fades from each route in its own time."""
        running = [name for name in self._pods if self._rows[name]]
        awaited = [name for name in running if self._rows[name].keys() - {"pod", "sandbox"}]
        deadline = time.monotonic() + _PATIENCE
        while True:
            # An overloaded node may fail to answer once.
            listed = wait_until(self._summary, "a summary", _PATIENCE)
            summary = {each["podRef"]["uid"]: each for each in listed["pods"]}
            parts = {name: summary.get(self._pods[name]["metadata"]["uid"]) for name in running}
            self._read_counters()
            if time.monotonic() > deadline or all(self._is_fresh(parts[name]) for name in awaited):
                break
            time.sleep(2)
        resource, cadvisor = (
            _by_pod(self._side.get(f"/metrics/{page}")) for page in ("resource", "cadvisor")
        )
        self._read_counters()
        return {
            name: {
                "summary": _pod_summary(parts[name], self._rows[name], self._pods[name]),
                "resource": _resource_rows(resource.get(self._key(name), ()), self._rows[name]),
                "cadvisor": _cadvisor_rows(cadvisor.get(self._key(name), ()), self._rows[name]),
            }
            for name in running
        }

    def _key(self, name):
        return self._pods[name]["metadata"]["namespace"], self._pods[name]["metadata"]["name"]

    def _read_counters(self):
        for rows in self._rows.values():
            for bounds in rows.values():
                bounds.read()

    def _is_fresh(self, part):
        if not part or "ephemeral-storage" not in part:
            return False
        rates = [each.get("cpu", {}) for each in (part, *part["containers"])]
        samples = [*rates, *part.get("volume", ()), *(each.get("rootfs", {}) for each in part["containers"])]
        times = (
            datetime.fromisoformat(each["time"]).timestamp() if each.get("time") else 0 for each in samples
        )
        return all("usageNanoCores" in each for each in rates) and min(times) >= self._since


def _by_pod(answer):
    found = {}
    for sample in Page(answer.body).samples:
        found.setdefault((sample.labels.get("namespace", ""), sample.labels.get("pod", "")), []).append(
            sample
        )
    return found


def _pod_summary(part, rows, pod):
    if part is None:
        return None
    shown = _shape(part, rows["pod"])
    listed = ((each["name"], each) for each in part["containers"])
    shown["containers"] = {
        name: _shape(each, rows[f"containers/{name}"])
        for name, each in listed
        if f"containers/{name}" in rows
    }
    if "process_stats" in part and "Probe" not in str(pod["spec"]):  # a probe's processes come and go
        shown["process_stats"] = part["process_stats"]
    for volume in (each for each in part.get("volume", ()) if "pvcRef" not in each):  # that is a whole disk
        shown["volume"][volume["name"]] |= {key: volume.get(key) for key in ("usedBytes", "inodesUsed")}
    return shown


def _shape(value, bounds, key=""):
    if isinstance(value, list):
        return {each["name"]: _shape(each, bounds) for each in value}
    if isinstance(value, dict):
        shown = {name: _shape(inner, bounds, name) for name, inner in value.items()}
        if key == "memory" and "availableBytes" in value:
            shown["availableBytes"] = (
                f"{value['availableBytes'] + value['workingSetBytes']} less the working set"
            )
        return shown
    if isinstance(value, int | float) and key not in _SETTLED_KEYS:
        return bounds.judge(key, value)
    return value


def _resource_rows(samples, rows):
    shown = {}
    for sample in samples:
        row = f"containers/{sample.labels['container']}" if "container" in sample.labels else "pod"
        if row in rows:
            shown.setdefault(row, {})[sample.name] = _figure(sample, rows[row])
    return shown


def _cadvisor_rows(samples, rows):
    shown, names = {}, {bounds.cgroup: row for row, bounds in rows.items()}
    for sample in samples:
        if row := names.get(sample.labels.get("id")):
            labels = {key: value for key, value in sample.labels.items() if key in _ROW_LABELS}
            shown.setdefault(row, {"labels": labels})[_series(sample)] = _figure(sample, rows[row])
    return shown


def _series(sample):
    own = ",".join(f"{key}={value}" for key, value in sorted(sample.labels.items()) if key not in _ROW_LABELS)
    return f"{sample.name}{{{own}}}" if own else sample.name


def _figure(sample, bounds):
    name, scale = _AS_IN_SUMMARY.get(sample.name.partition("_")[2], ("", 1))
    shown = (
        f"{sample.value:.0f}"
        if _SETTLED_SERIES.search(sample.name)
        else bounds.judge(name, sample.value * scale)
    )
    return f"{shown}, with a time" if sample.timestamp else shown


def of_node(side):
    """The node's own counters are the machine's, which other labs move too. So these are only shapes."""
    unjudged = Bounds(side.lab, None)
    summary = side.get("/stats/summary").json()["node"]
    # Which pods' links there are is not the agent's doing, and their names are random.
    if network := summary.get("network"):
        network["interfaces"] = [
            each for each in network["interfaces"] if not each["name"].startswith("veth")
        ]
    resource, cadvisor = (_by_pod(side.get(f"/metrics/{page}"))["", ""] for page in ("resource", "cadvisor"))
    rows = {"node": "/", "kubepods": "/kubepods", "burstable": "/kubepods/burstable"}
    return {
        "summary": _shape(summary, unjudged),
        "resource": {sample.name: _figure(sample, unjudged) for sample in resource},
        "cadvisor": _cadvisor_rows(cadvisor, {row: _unjudged(side, cgroup) for row, cgroup in rows.items()})
        | {"machine": {s.name: _figure(s, unjudged) for s in cadvisor if "id" not in s.labels}},
    }


def _unjudged(side, cgroup):
    bounds = Bounds(side.lab, None)
    bounds.cgroup = cgroup
    return bounds
