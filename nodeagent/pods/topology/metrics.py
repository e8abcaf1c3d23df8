"""The kubelet's metrics of the CPU, memory and topology managers."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prometheus_client import Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from nodeagent.model.causes import NumaMisfit
from nodeagent.model.pod import Pod
from nodeagent.pods.topology.allocations import Allocations
from nodeagent.topology.assignment import Demand, exclusive_cpus

_TOTALS = {
    ("cpu", "requests"): ("cpu_manager_pinning_requests", "Containers that asked for exclusive CPUs."),
    ("cpu", "errors"): ("cpu_manager_pinning_errors", "Containers that the CPU manager refused."),
    ("memory", "requests"): ("memory_manager_pinning_requests", "Containers that asked for pinned memory."),
    ("memory", "errors"): ("memory_manager_pinning_errors", "Containers that the memory manager refused."),
    ("topology", "requests"): ("topology_manager_admission_requests", "Pods that the managers judged."),
    ("topology", "errors"): ("topology_manager_admission_errors", "Pods refused under a topology policy."),
}
_ALIGNED = "kubelet_container_aligned_compute_resources"
_CORES, _CACHE = ("container", "physical_cpu"), ("container", "uncore_cache")  # scope, boundary


class ManagerMetrics(Collector):
    def __init__(self, books: Allocations) -> None:
        self._books, settings = books, books.machine.settings
        self._totals = Counter[tuple[str, str]]()
        scopes = ("container", "pod") if settings.topology.policy != "none" else ()
        shown = [(scope, "numa_node") for scope in scopes] + [_CORES] * settings.cpu.is_static
        self._unaligned = Counter(dict.fromkeys(shown, 0))
        self._aligned = Counter(dict.fromkeys(shown + [_CACHE] * settings.cpu.is_static, 0))
        self._milliseconds = Histogram(
            "kubelet_topology_manager_admission_duration_ms",
            "Time taken to judge a pod.",
            registry=None,
            buckets=[0.05 * 2**n for n in range(15)],
        )

    def count(self, pod: Pod, demands: Sequence[Demand], misfit: NumaMisfit | None, seconds: float) -> None:
        """A pod that is refused, or else is in the books. The containers before a refused one count too."""
        topology = self._books.machine.settings.topology
        self._milliseconds.observe(seconds * 1000)
        self._totals["topology", "requests"] += 1
        self._totals["topology", "errors"] += bool(misfit) and topology.policy != "none"
        placed = [each.name for each in (*pod.spec.init_containers, *pod.spec.containers)]
        if misfit:
            placed = placed[: placed.index(misfit.container)] if misfit.container else []
        for demand in demands:
            if demand.name in placed:
                self._count_container(demand, () if misfit else self._books.of(pod.uid, demand.name).cpus, "")
            elif misfit and misfit.manager != "topology" and demand.name == misfit.container:
                self._count_container(demand, (), misfit.manager)
        if topology.policy == "single-numa-node":
            labels = topology.scope, "numa_node"
            self._aligned[labels] += len(placed) if topology.scope == "container" else not misfit
            self._unaligned[labels] += bool(misfit and misfit.manager == "topology")

    def _count_container(self, demand: Demand, cpus: Sequence[int], refused_by: str) -> None:
        machine = self._books.machine
        if demand.cpus:
            self._totals["cpu", "requests"] += 1
            if machine.settings.cpu.full_pcpus_only:
                (self._unaligned if refused_by == "cpu" else self._aligned)[_CORES] += 1
            self._aligned[_CACHE] += len({machine.topology.cpus[each].uncore_cache for each in cpus}) == 1
        if demand.memory and refused_by != "cpu":  # CPUs are allocated first
            self._totals["memory", "requests"] += 1
        if refused_by:
            self._totals[refused_by, "errors"] += 1

    def collect(self) -> Iterator[Metric]:
        for key, (name, text) in _TOTALS.items():
            yield CounterMetricFamily(f"kubelet_{name}", text, self._totals[key])
        yield from self._milliseconds.collect()
        for ending, text, counts in (
            ("count", "Containers or pods that were aligned, by boundary.", self._aligned),
            ("failure_count", "Those that were refused as they could not be.", self._unaligned),
        ):
            # As a counter, the library would add "_total" to the kubelet's name.
            family = UnknownMetricFamily(f"{_ALIGNED}_{ending}", text, labels=["scope", "boundary"])
            for labels, count in counts.items():
                family.add_metric(labels, count)
            yield family
        if self._books.machine.settings.cpu.is_static:
            yield from self._exclusive_cpus()

    def _exclusive_cpus(self) -> Iterator[Metric]:
        machine, held = self._books.machine, exclusive_cpus(self._books.pods.values())
        yield GaugeMetricFamily(
            "kubelet_cpu_manager_shared_pool_size_millicores",
            "The CPUs that are neither reserved nor any container's own.",
            1000 * len(machine.topology.cpus.keys() - machine.reserved_cpus - held),
        )
        yield GaugeMetricFamily(
            "kubelet_cpu_manager_exclusive_cpu_allocation_count",
            "CPUs that containers have to themselves.",
            len(held),
        )
        by_node = GaugeMetricFamily(
            "kubelet_cpu_manager_allocation_per_numa", "Those CPUs, by NUMA node.", labels=["numa_node"]
        )
        for node in machine.topology.nodes:
            by_node.add_metric([str(node)], len(held & machine.topology.cpus_on((node,))))
        yield by_node
