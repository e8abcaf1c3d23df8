"""The real machine: its size, its network interfaces, its processes and what they use."""

import asyncio
import ctypes
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import psutil
from msgspec.structs import replace

from nodeagent.host import kernel_log
from nodeagent.host.addressing import POD_SIDE, LinuxAddressing, route_rows, routed_addresses
from nodeagent.host.cgroup_stats import (
    count_processes,
    device_name,
    read_details,
    read_pressure,
    read_swap,
    read_usage,
)
from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import CgroupDetails, CgroupUsage, Pressure, as_path, cgroup_name
from nodeagent.host.cgroupfs import enter_cgroup
from nodeagent.host.paths import is_within
from nodeagent.host.seam import Interface, MachineFacts, OomVictim
from nodeagent.host.syscalls import pidfd_open
from nodeagent.model.huge_pages import page_folders

FIGURES_POLL_SECONDS = 2.0
FACTS_SECONDS = 10.0
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}

log = logging.getLogger(__name__)


def go_architecture() -> str:
    machine = os.uname().machine
    return _GO_ARCHITECTURES.get(machine, machine)


class LinuxMachine:
    def __init__(self, tree: CgroupTree) -> None:
        self._tree = tree
        self.addressing = LinuxAddressing()
        self._facts: MachineFacts | None = None
        self._facts_at = 0.0

    @property
    def facts(self) -> MachineFacts:
        """Memory, huge pages, CPUs and swap can be added and taken away, and pid_max is a sysctl."""
        now = time.monotonic()
        if self._facts is None:
            self._facts, self._facts_at = self._read_facts(), now
        elif now - self._facts_at >= FACTS_SECONDS:
            self._facts_at = now
            try:  # the boot time moves when the clock is set, which must not look like a restart
                self._facts = replace(self._read_facts(), boot_time=self._facts.boot_time)
            except OSError as error:
                log.warning("cannot read the machine's size, so the last values are kept: %s", error)
        return self._facts

    def _read_facts(self) -> MachineFacts:
        system, memory = os.uname(), _memory_figures()
        apparmor = Path("/sys/module/apparmor/parameters/enabled")
        # In a lab or a container, the root cgroup's limit is all the memory there is.
        cap = self._tree.number("/", "memory.max" if self._tree.version == 2 else "memory.limit_in_bytes")
        return MachineFacts(
            cpus=psutil.cpu_count() or 1,
            memory=min(memory["MemTotal"], cap or memory["MemTotal"]),
            swap=memory["SwapTotal"],
            max_pids=min(int(Path("/proc/sys/kernel", n).read_text()) for n in ("pid_max", "threads-max")),
            boot_time=psutil.boot_time(),
            cgroup_version=self._tree.version,
            architecture=go_architecture(),
            kernel=system.release,
            apparmor=os.path.exists("/sys/kernel/security/apparmor") and apparmor.read_text().startswith("Y"),
            selinux=os.path.exists("/sys/fs/selinux/enforce"),
            huge_pages=_count_huge_pages(),
        )

    def addresses(self) -> Sequence[str]:
        return routed_addresses()

    def interfaces(self) -> list[Interface]:
        return node_interfaces()

    def interfaces_of(self, pid: int) -> list[Interface]:
        return process_interfaces(pid)

    def device_name(self, device: int) -> str:
        return device_name(f"{os.major(device)}:{os.minor(device)}")

    def release_memory(self) -> None:
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it, and needs it
            trim(0)

    def task_count(self) -> int:
        return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])

    def swap_used(self) -> int:
        memory = _memory_figures()
        return memory["SwapTotal"] - memory["SwapFree"]

    def cgroup_of(self, pid: int) -> str:
        wanted, root = "memory" if self._tree.version == 1 else "", self._tree.shown_root
        for line in os.fsdecode(Path(f"/proc/{pid or 'self'}/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if wanted in controllers.split(","):
                return as_path(path.removeprefix(root)) if is_within(path, root) else path
        return "/"

    def enter_cgroup(self, path: str) -> None:
        enter_cgroup(self._tree, cgroup_name(path, "cgroupfs"))

    def cgroup_usage(self, path: str) -> CgroupUsage | None:
        return read_usage(self._tree, as_path(path))

    def cgroup_swap(self, path: str) -> tuple[int, int | None] | None:
        return (self.swap_used(), None) if path == "/" else read_swap(self._tree, as_path(path))

    def cgroup_details(self, path: str) -> CgroupDetails:
        return read_details(self._tree, as_path(path))

    def cgroup_processes(self, path: str) -> int | None:
        return count_processes(self._tree, as_path(path))

    def cgroup_pressure(self, path: str) -> Pressure:
        return read_pressure(self._tree, as_path(path))

    async def wait_until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            await asyncio.sleep(FIGURES_POLL_SECONDS)

    def system_oom_victims(self) -> AsyncIterator[OomVictim]:
        return kernel_log.system_oom_victims()

    def on_exit(self, pid: int, exited: Callable[[], None]) -> Callable[[], None]:
        loop = asyncio.get_running_loop()
        try:
            descriptors = [pidfd_open(pid)]
        except ProcessLookupError:
            return loop.call_soon(exited).cancel
        except OSError as error:
            # Before Linux 5.3, or out of descriptors. The next listing of the runtime shows the exit.
            log.debug("cannot watch process %d: %s", pid, error)
            return lambda: None

        def cancel() -> None:
            if descriptors:
                loop.remove_reader(descriptors[0])
                os.close(descriptors.pop())

        def ended() -> None:
            cancel()
            exited()

        loop.add_reader(descriptors[0], ended)
        return cancel


def _count_huge_pages() -> dict[int, int]:
    """By page size. A kernel without huge pages has no such folder."""
    root = Path("/sys/kernel/mm/hugepages")
    folders = page_folders(folder.name for folder in root.glob("*"))
    return {size: int((root / name / "nr_hugepages").read_text()) for size, name in folders.items()}


def _memory_figures() -> dict[str, int]:
    rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows if row[-1] == "kB"}


def _default_interfaces() -> list[str]:
    """IPv4's before IPv6's, and the lowest metric first."""
    four = [(int(row[6]), row[0]) for row in route_rows("/proc/net/route") if row[1] == row[7] == "00000000"]
    six = [(int(row[5], 16), row[-1]) for row in route_rows("/proc/net/ipv6_route") if row[1] == "00"]
    return [name for _, name in sorted(four) + sorted(six) if name != "lo"]


def _is_shown(name: str) -> bool:
    return name != "lo" and not name.startswith(POD_SIDE)


def _in_order(names: list[str]) -> list[str]:
    others = sorted(name for name in names if _is_shown(name))
    return [name for name in dict.fromkeys(_default_interfaces() + others) if name in names]


def node_interfaces() -> list[Interface]:
    rows = _counter_rows("/proc/net/dev")  # most are those of pods, and are not parsed
    return [_interface(name, rows[name]) for name in _in_order(list(rows))]


def process_interfaces(pid: int) -> list[Interface]:
    rows = _counter_rows(f"/proc/{pid}/net/dev")
    return [_interface(name, rows[name]) for name in sorted(rows) if _is_shown(name)]


def _counter_rows(path: str) -> dict[str, str]:
    rows = (line.rpartition(":") for line in Path(path).read_text(errors="replace").split("\n")[2:-1])
    return {label.strip(): row for label, _, row in rows}


def _interface(name: str, row: str) -> Interface:
    counters = [int(word) for word in row.split()]
    rx_bytes, rx_packets, rx_errors, rx_dropped = counters[:4]
    tx_bytes, tx_packets, tx_errors, tx_dropped = counters[8:12]
    return Interface(
        name, rx_bytes, rx_errors, tx_bytes, tx_errors, rx_packets, rx_dropped, tx_packets, tx_dropped
    )
