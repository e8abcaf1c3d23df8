"""Simulated sandboxes and containers: their states, and what they use as time passes."""

import asyncio
import posixpath
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import asdict, replace

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.requests import ContainerConfig, IdRange, LinuxResources, SandboxConfig
from nodeagent.cri.state import (
    OWNER_LABEL,
    POD_UID_LABEL,
    ContainerState,
    PodPart,
    RuntimeContainer,
    RuntimeContainerStatus,
    Sandbox,
    SandboxStatus,
    Transition,
)
from nodeagent.cri.usage import ContainerUsage, CpuUsage, InterfaceUsage, MemoryUsage, SandboxUsage
from nodeagent.host.cgroup_values import DEFAULT_PERIOD, CgroupUsage, as_path
from nodeagent.pods.lifecycle.prober import running_probe
from nodeagent.sim.addresses import Addresses
from nodeagent.sim.clock import SimClock
from nodeagent.sim.container_log import ContainerLog
from nodeagent.sim.host import SimHost
from nodeagent.sim.images import ImageStore, StoredImage
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.volume_writer import VolumeWriter

KILLED = 137
_START_CPU = 10_000_000  # nanoseconds that starting any process costs
_PAUSE_MEMORY = 256 << 10
_STORE_SECONDS = 2
_WRITE_STEPS = 1000  # a growing layer fills its disk in this many, so a slow one costs few wake-ups


@dataclass(frozen=True)
class ContainerHost:
    host: SimHost
    clock: SimClock
    store: ImageStore
    addresses: Addresses
    changed: Callable[[SandboxConfig, PodPart, Transition | None], None]

    def now(self) -> int:
        return int(self.clock.wall() * 1e9)


class SimSandbox:
    def __init__(
        self, id: str, config: SandboxConfig, image: str, ips: tuple[str, ...], around: ContainerHost
    ) -> None:
        self.id, self.config, self.ips = id, config, ips
        self.containers: list[SimContainer] = []
        self.ready = True
        self.frozen = False
        self.user_namespace: IdRange | None = None
        self.spent = _START_CPU  # by the pause process and by containers that have ended
        self._image = image
        self._around = around
        self._created_at, self._began = around.now(), around.clock.elapsed()
        machine = around.host.machine
        self._pid = machine.spawn(self.cgroup_of(id))
        machine.set_cgroup_usage(self.cgroup_of(id), lambda: _figures(_START_CPU, _PAUSE_MEMORY))
        machine.usage_is_steady(self.cgroup_of(id), cores=0)
        machine.on_exit(self._pid, self.die)

    def cgroup_of(self, id: str) -> str:
        return f"{as_path(self.config.cgroup_parent or '/k8s.io')}/{id}"

    def die(self) -> None:
        """The pause process ends. The containers run on, and the address stays taken."""
        if self.ready:
            self.ready = False
            self._around.host.machine.exit(self._pid)
            self._around.host.machine.set_cgroup_usage(self.cgroup_of(self.id), None)
            self._around.changed(self.config, "sandboxes", Transition(self.id, "stopped"))

    def stop(self) -> None:
        for container in self.containers:
            container.exit(KILLED)
        self._around.addresses.release(self.ips)
        self.ips = ()
        self.die()

    def running(self) -> list["SimContainer"]:
        return [container for container in self.containers if container.state == "running"]

    def answers(self, port: int) -> bool:
        running = self.running()
        listening = [container for container in running if port in container.behaviour.ports]
        listening = listening or [container for container in running if not container.behaviour.ports]
        return bool(listening) and all(container.healthy for container in listening)

    def listed(self) -> Sandbox:
        config = self.config
        owner = config.labels.get(OWNER_LABEL, "")
        return Sandbox(
            self.id,
            config.name,
            config.namespace,
            config.uid,
            config.attempt,
            self.ready,
            self._created_at,
            owner,
            config.runtime_handler,
            POD_UID_LABEL in config.labels,
        )

    def status(self) -> SandboxStatus:
        pid = self._pid if self.ready else 0
        return SandboxStatus(
            id=self.id,
            ready=self.ready,
            ips=self.ips,
            pid=pid,
            image=self._image,
            cgroup_parent=self.config.cgroup_parent,
            runtime_handler=self.config.runtime_handler,
            user_namespace=self.user_namespace,
        )

    def network(self) -> InterfaceUsage | None:
        traffic = int((self._around.clock.elapsed() - self._began) * 100)
        return InterfaceUsage("eth0", 2 * traffic, 0, traffic, 0) if self.ips else None

    def usage(self) -> SandboxUsage:
        if not self.ready:
            raise RuntimeFailure(f'failed to get metrics: sandbox "{self.id}" is not in ready state')
        if not self.config.cgroup_parent:
            raise RuntimeFailure(f'failed to get metrics: sandbox "{self.id}" has no cgroup path')
        now, running = self._around.now(), self.running()
        return SandboxUsage(
            id=self.id,
            cpu=CpuUsage(now, self.spent + sum(container.cpu() for container in running)),
            memory=_memory(now, _PAUSE_MEMORY + sum(container.memory() for container in running)),
            network=self.network(),
            process_count=len(running),
            containers=tuple(container.usage() for container in self.containers),
        )


class SimContainer:
    def __init__(
        self, id: str, sandbox: SimSandbox, config: ContainerConfig, image: StoredImage, around: ContainerHost
    ) -> None:
        self.id, self.sandbox, self.config = id, sandbox, config
        self.state: ContainerState = "created"
        self.behaviour = self._given = Behaviour()
        directory = sandbox.config.log_directory
        path = posixpath.join(directory, config.log_path) if directory and config.log_path else ""
        self.log = ContainerLog(around.host.files, around.clock, path)
        self._image_id = image.id
        self._around = around
        self._created_at = around.now()
        self._started_at = self._finished_at = self._exit_code = self._pid = 0
        self._reason = self._message = ""
        self._began = 0.0
        self._cpu_mark = (0.0, _START_CPU)  # an age, and the CPU time used by then
        self._written = 0
        self._disk_full = False
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def start(self, behaviour: Behaviour) -> None:
        if self.state != "created":
            raise RuntimeFailure(f'failed to start container "{self.id}": it is already {self.state}')
        error = behaviour.start_error if self.sandbox.ready else "the sandbox container is not running"
        try:
            self.log.open()
        except OSError as failure:
            error = f"failed to create container loggers: {failure}"
        if error:
            self._finish(128, "StartError", error)
            raise RuntimeFailure(error)
        machine, cgroup = self._around.host.machine, self.sandbox.cgroup_of(self.id)
        self.state, self._pid = "running", machine.spawn(cgroup)
        self._started_at, self._began = self._around.now(), self._around.clock.elapsed()
        self.behaviour = self._given = behaviour
        machine.set_cgroup_usage(
            cgroup, lambda: _figures(self.cpu(), self.memory(), self.config.resources.memory_limit or None)
        )
        machine.on_exit(self._pid, lambda: self.exit(KILLED))
        for line in behaviour.output:
            self.log.write(line)
        if behaviour.stored and not self._volumes().has_written:
            self._volumes().write(behaviour.stored, 0)
        self.behave(behaviour)
        self._around.changed(self.sandbox.config, "containers", Transition(self.id, "started"))

    def behave(self, behaviour: Behaviour) -> None:
        """Carry on as if it had started with this, except that no counter runs backwards."""
        self._cpu_mark = (self._age(), self.cpu())
        self.behaviour = behaviour
        self._at("exit", behaviour.exit_after, lambda: self.exit(behaviour.exit_code))
        self._at("oom", self._age_at_memory_limit(), lambda: self.exit(KILLED, "OOMKilled"))
        self._keep_writing()
        self._keep_storing()
        machine = self._around.host.machine
        machine.usage_changed(self.sandbox.cgroup_of(self.id), behaviour.memory_growth)
        if not behaviour.memory_growth:
            machine.usage_is_steady(self.sandbox.cgroup_of(self.id), self._cores())

    def switch_to(self, wanted: Behaviour) -> None:
        """From now on. Growth goes on from what it has by now, unless that amount itself is new."""
        if wanted == self._given:
            return
        self._write()
        age, before, self._given, self._disk_full = self._age(), self._given, wanted, False
        memory = self.memory() if wanted.memory == before.memory else wanted.memory
        written = self._written if wanted.written == before.written else wanted.written
        if written < self._written:
            self._around.store.write(self.id, written - self._written)
            self._written = written
        if wanted.stored != before.stored:
            self._volumes().write(wanted.stored, 0)
        at_start = int(memory - wanted.memory_growth * age), int(written - wanted.write_growth * age)
        self.behave(replace(wanted, memory=at_start[0], written=at_start[1]))

    def update(self, resources: LinuxResources) -> None:
        is_running = self.state == "running"
        if is_running and 0 < resources.memory_limit < self.memory():
            raise RuntimeFailure(
                f"failed to update resources: unable to set memory limit to {resources.memory_limit}"
            )
        if is_running:
            self._cpu_mark = (self._age(), self.cpu())  # what it used under the old quota
        given = {name: value for name, value in asdict(resources).items() if value}
        self.config = replace(self.config, resources=replace(self.config.resources, **given))
        if is_running:
            self.behave(self.behaviour)

    def terminate(self) -> None:
        """SIGTERM."""
        if self.behaviour.stop_seconds is not None and "stop" not in self._timers:
            self._at("stop", self._age() + self.behaviour.stop_seconds, lambda: self.exit(0))

    def exit(self, code: int, reason: str = "") -> None:
        if self.state != "running":
            return
        self._write()
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()
        self.sandbox.spent += self.cpu()
        self._around.host.machine.set_cgroup_usage(self.sandbox.cgroup_of(self.id), None)
        self._around.host.machine.exit(self._pid)
        self._finish(code, reason or ("Error" if code else "Completed"))

    def lose_outcome(self) -> None:
        """What containerd reports of a container that ended while it was away."""
        self.exit(KILLED)
        self._finish(255, "Unknown")

    @property
    def healthy(self) -> bool:
        behaviour, probe = self.behaviour, running_probe.get()
        if behaviour.tells_checks_apart and probe in (None, "Liveness"):
            return behaviour.healthy or probe is None
        return behaviour.healthy and self._age() >= behaviour.healthy_after

    def _cores(self) -> float:
        resources, cores = self.config.resources, self.behaviour.millicores / 1000
        if resources.cpu_quota > 0:
            cores = min(cores, resources.cpu_quota / (resources.cpu_period or DEFAULT_PERIOD))
        return cores

    def cpu(self) -> int:
        age, spent = self._cpu_mark
        return spent + int((self._age() - age) * self._cores() * 1e9)

    def memory(self) -> int:
        wanted = int(self.behaviour.memory + self.behaviour.memory_growth * self._age())
        return min(wanted, self.config.resources.memory_limit or wanted)

    def listed(self) -> RuntimeContainer:
        config = self.config
        return RuntimeContainer(
            self.id,
            self.sandbox.id,
            config.name,
            config.attempt,
            self.state,
            self._created_at,
            self._image_id,
            config.labels.get(POD_UID_LABEL, ""),
        )

    def status(self) -> RuntimeContainerStatus:
        stored = self._around.store.find(self._image_id)
        tags, digests = (stored.listed().tags, stored.listed().digests) if stored else ((), ())
        limits = self.config.resources
        return RuntimeContainerStatus(
            id=self.id,
            name=self.config.name,
            attempt=self.config.attempt,
            state=self.state,
            created_at=self._created_at,
            started_at=self._started_at,
            finished_at=self._finished_at,
            exit_code=self._exit_code,
            reason=self._reason,
            message=self._message,
            image=tags[0] if tags else self.config.image_id,
            image_ref=digests[0] if digests else self._image_id,
            log_path=self.log.path,
            annotations=dict(self.config.annotations),
            pid=self._pid if self.state == "running" else 0,
            resources=LinuxResources(
                limits.cpu_shares, limits.cpu_quota, limits.cpu_period, limits.memory_limit
            ),
            mounted_images=tuple(mount.image_id for mount in self.config.mounts if mount.image_id),
            stop_signal=self.config.stop_signal,
        )

    def usage(self) -> ContainerUsage:
        now, store = self._around.now(), self._around.store
        if self.state != "running":
            return ContainerUsage(self.id, writable_layer=store.writable_layer(self.id, now))
        # The disk catches up at the next step. Writing now would wake all who watch it, at every look.
        layer = store.writable_layer(self.id, now)
        layer = replace(layer, used_bytes=(layer.used_bytes or 0) + self._unwritten())
        memory = _memory(now, self.memory(), self.config.resources.memory_limit)
        return ContainerUsage(self.id, CpuUsage(now, self.cpu()), memory, None, layer)

    def _finish(self, code: int, reason: str, message: str = "") -> None:
        self.state, self._finished_at = "exited", self._around.now()
        self._exit_code, self._reason, self._message = code, reason, message
        self._around.changed(self.sandbox.config, "containers", Transition(self.id, "stopped"))

    def _age(self) -> float:
        return self._around.clock.elapsed() - self._began

    def _at(self, name: str, age: float | None, action: Callable[[], None]) -> None:
        if earlier := self._timers.pop(name, None):
            earlier.cancel()
        if age is not None:
            self._timers[name] = asyncio.get_running_loop().call_later(max(0, age - self._age()), action)

    def _age_at_memory_limit(self) -> float | None:
        limit, behaviour = self.config.resources.memory_limit, self.behaviour
        if limit and behaviour.memory > limit:
            return 0
        if limit and behaviour.memory_growth > 0:
            return (limit - behaviour.memory) / behaviour.memory_growth
        return None

    def _unwritten(self) -> int:
        due = int(self.behaviour.written + self.behaviour.write_growth * self._age()) - self._written
        return 0 if self._disk_full else max(0, due)

    def _write(self) -> None:
        if due := self._unwritten():
            self._written += due
            self._disk_full = not self._around.store.write(self.id, due)

    def _keep_writing(self) -> None:
        self._write()
        if self.behaviour.write_growth > 0 and not self._disk_full:
            step = self._around.store.writable_disk().capacity / _WRITE_STEPS
            pause = min(step / self.behaviour.write_growth, self.behaviour.write_pause)
            self._at("write", self._age() + max(1, pause), self._keep_writing)

    def _keep_storing(self, amount: int = 0) -> None:
        if amount:
            self._volumes().write(None, amount)
        step = int(self.behaviour.store_growth * _STORE_SECONDS)
        self._at("store", self._age() + _STORE_SECONDS if step else None, lambda: self._keep_storing(step))

    def _volumes(self) -> VolumeWriter:
        return VolumeWriter(self._around.host, self.sandbox.config.name, self.config)


def _figures(cpu: int, working_set: int, limit: int | None = None) -> CgroupUsage:
    return CgroupUsage(cpu, working_set, working_set, working_set * 3 // 4, working_set // 4096, 0, limit)


def _memory(now: int, working_set: int, limit: int = 0) -> MemoryUsage:
    figures = _figures(0, working_set)
    available = max(0, limit - working_set) or None
    return MemoryUsage(
        now,
        working_set,
        figures.memory_usage,
        figures.rss,
        available,
        figures.page_faults,
        figures.major_page_faults,
    )
