"""The kinds of fault, and when each strikes. One counts as fired only once it has hit something."""

import asyncio
import contextlib
from collections import Counter
from dataclasses import dataclass

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.host.cgroup_values import CgroupUsage
from tests.support.faults.simulated.dra import CALLS as DRA_CALLS
from tests.support.faults.simulated.seams import RUNTIME_CHANGES
from tests.support.faults.simulated.storage import CALLS as CSI_CALLS

_RUNTIME_READS = ("sandboxes", "containers", "sandbox_status", "container_status", "images", "image", "exec")
_DISK_CHANGES = ("write", "remove", "make_directory", "link", "unmount", "mount_tmpfs", "remove_cgroup")
_OPERATIONS = {
    "runtime": (*RUNTIME_CHANGES[:7], *_RUNTIME_READS),
    "disk": (*_DISK_CHANGES, "read"),
    "api": ("patch", "create", "delete", "list"),
    "csi": CSI_CALLS,
    "dra": DRA_CALLS,
}
_SELDOM_CALLED = ("events", "children", "signer")
# Those that hit single calls for a while: the seam, and whether only calls that change something.
CALL_FAULTS = {
    "runtime call fails": ("runtime", False),
    "runtime call hangs": ("runtime", False),
    "runtime call times out yet succeeds": ("runtime", True),
    "runtime call lands after its timeout": ("runtime", True),
    "start is cut off": ("runtime", True),
    "runtime event is lost": ("events", False),
    "disk call fails": ("disk", False),
    "disk call hangs": ("paths", False),
    "disk call times out yet succeeds": ("paths", False),
    "API call fails": ("api", False),
    "API call hangs": ("api", False),
    "API call times out yet succeeds": ("api", True),
    "CSI call fails": ("csi", False),
    "CSI call hangs": ("csi", False),
    "CSI call times out yet succeeds": ("csi", True),
    "DRA call fails": ("dra", False),
    "DRA call hangs": ("dra", False),
    "DRA call times out yet succeeds": ("dra", True),
    "certificate key cannot be made": ("children", False),
    "certificate request is deleted": ("signer", False),
}


@dataclass(eq=False)
class _Spell:
    kind: str
    seam: str
    only_changes: bool
    operation: str  # empty: any
    share: float


@dataclass
class Fuse:
    """Counts the steps that the agent has left."""

    steps: int
    only_changes: bool
    operation: str
    cuts_power: bool


class Injector:
    def __init__(self, node):
        self._node, self._chance = node, node.chance
        self.fired = Counter()
        self.kinds = ()  # those that are on
        self.fuse = None
        self._spells = []
        self._under_way = {}  # by kind: the task that will end it

    def strike(self, kind):
        if kind not in self._under_way:
            fault = self._spell(kind) if kind in CALL_FAULTS else EVENTS[kind](self)
            task = self._under_way[kind] = asyncio.create_task(fault)
            task.add_done_callback(lambda _: self._under_way.pop(kind))

    def aim(self, opening):
        """Strikes those that are on and whose names open so. At another time they would seldom hit a call."""
        for kind in self.kinds:
            if kind.startswith(opening):
                self.strike(kind)

    def agent_restarts(self):
        """It is most open to harm while it finds out what it had been doing."""
        for kind in self.kinds:
            if self._chance.random() < 0.4:
                self.strike(kind)

    async def stop(self):
        self.kinds, self.fuse = (), None
        tasks = list(self._under_way.values())
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    def fire(self, kind, *details):
        self.fired[kind] += 1
        self._node.note("FAULT", kind, *details)

    async def remove_remains(self, sandbox):
        """As by `crictl rmp`, or CRI-O after a power cut. Then only the record says that the pod has run."""
        with contextlib.suppress(RuntimeFailure):
            await self._node.runtime.remove_sandbox(sandbox.id)
            self.fire("finished sandbox is removed", sandbox.config.name)

    def kill_now(self, cuts_power):
        self.fuse = Fuse(0, False, "", cuts_power)
        self._node.commit()
        self._node.die("at an await")

    def strikes(self, seam, operation, changes=False):
        """The kind of fault that hits this call, if any."""
        for spell in self._spells:
            fits = spell.seam == seam and spell.operation in ("", operation)
            if fits and (changes or not spell.only_changes) and self._chance.random() < spell.share:
                self.fire(spell.kind, operation)
                return spell.kind
        return None

    def is_last_step(self, operation, changes):
        fuse = self.fuse
        if fuse is None or (fuse.only_changes and not changes) or fuse.operation not in ("", operation):
            return False
        fuse.steps -= 1
        return fuse.steps < 0

    async def _spell(self, kind):
        seam, only_changes = CALL_FAULTS[kind]
        operation = self._chance.choice(("", self._chance.choice(_OPERATIONS.get(seam, ("",)))))
        if kind == "start is cut off":
            operation = "start_container"
        share = self._chance.choice((0.5, 1) if operation or seam in _SELDOM_CALLED else (0.05, 0.2, 0.6))
        self._spells.append(spell := _Spell(kind, seam, only_changes, operation, share))
        try:
            await self._a_while()
        finally:
            self._spells.remove(spell)

    async def _a_while(self):
        await asyncio.sleep(self._chance.choice((0.3, 2, 6, 20)) * self._chance.uniform(0.5, 1.5))

    async def _a_moment(self):
        """So that it may fall within the work that the last change has set off."""
        await asyncio.sleep(sum(self._node.latency() for _ in range(self._chance.randrange(30))))

    def _light_fuse(self, cuts_power):
        chance = self._chance
        aimed = chance.choice((*RUNTIME_CHANGES[:7], *_DISK_CHANGES, "api"))
        steps, only_changes, operation = chance.choice(((150, False, ""), (30, True, ""), (4, True, aimed)))
        self.fuse = Fuse(chance.randrange(steps), only_changes, operation, cuts_power)

    async def _crash(self):
        self._light_fuse(cuts_power=False)

    async def _power_cut(self):
        self._light_fuse(cuts_power=True)
        while self.fuse and self.fuse.cuts_power:
            self._node.commit()
            await asyncio.sleep(self._chance.choice((10 * self._node.latency(), 1, 5)))

    async def _restart(self):
        await self._a_moment()
        if self._node.terminate():
            self.fire("agent is restarted")

    async def _runtime_outage(self):
        await self._a_moment()
        self.fire("runtime is down")
        self._node.runtime.stop()
        try:
            await self._a_while()
        finally:
            self._node.runtime.start()
            self._node.note("world", "the runtime is back")

    async def _frozen_shim(self):
        sandbox = await self._one_of(self._node.safety.ready_sandboxes)
        self.fire("shim is frozen", sandbox.config.name)
        self._node.safety.excuse(*(container.id for container in sandbox.containers))
        sandbox.frozen = True
        try:
            await self._a_while()
        finally:
            sandbox.frozen = False
            self._node.runtime.faults.wake()

    async def _sandbox_dies(self):
        sandbox = await self._one_of(self._node.safety.ready_sandboxes)
        self.fire("sandbox dies", sandbox.config.name)
        self._node.safety.sandbox_lost(sandbox)
        sandbox.die()

    async def _container_killed(self):
        container = await self._one_of(self._node.safety.running)
        self.fire("container is killed", self._node.describe(container.id))
        container.exit(137)

    async def _remains_removed(self):
        await self.remove_remains(await self._one_of(self._node.safety.finished_sandboxes))

    async def _full_disk(self):
        await self._a_moment()
        mountpoint, of_inodes = self._chance.choice(self._node.FILLABLE), self._chance.random() < 0.3
        host = self._node.host
        disk = host.files.disk(mountpoint)
        self.fire("disk is full", mountpoint, "inodes" if of_inodes else "bytes")
        if of_inodes:
            host.add_disk(
                mountpoint, disk.capacity, disk.inodes - disk.inodes_free + self._chance.randrange(8)
            )
        else:
            host.add_disk(mountpoint, disk.used + self._chance.choice((0, 0, 3000)), disk.inodes)
        try:
            await self._a_while()
        finally:
            host.add_disk(mountpoint, disk.capacity, disk.inodes)
            self._node.note("world", "the disk has room")

    async def _memory_short(self):
        await self._one_of(self._node.safety.running)
        machine = self._node.host.machine
        used = machine.facts.memory - (450 << 20)  # with the system's own, about all
        self.fire("memory runs short")
        machine.set_cgroup_usage("/hog", lambda: CgroupUsage(0, used, used, used, 0, 0))
        try:
            await self._a_while()
        finally:
            machine.set_cgroup_usage("/hog", None)
            self._node.note("world", "there is memory again")

    async def _read_only_disk(self):
        await self._a_moment()
        self.fire("disk is read-only")
        self._node.host.files.set_read_only("/")
        try:
            await self._a_while()
        finally:
            self._node.host.files.set_read_only("/", False)
            self._node.note("world", "the disk can be written")

    async def _clock_jump(self):
        await self._a_moment()
        seconds = self._chance.choice((-1, 1)) * self._chance.choice((2, 90, 400 * 86400))
        self.fire("clock jumps", seconds)
        self._node.clock.jump(seconds)

    async def _plugin_away(self):
        await self._a_moment()
        self.fire("device plugin is away")
        self._node.stop_plugin()
        try:
            await self._a_while()
        finally:
            self._node.start_plugin()

    async def _driver_away(self, kind, owner):
        await self._a_moment()
        self.fire(f"{kind} driver is away")
        owner.stop_driver()
        try:
            await self._a_while()
        finally:
            owner.start_driver()

    async def _state_damaged(self, kind, name):
        await self._a_while()
        files, path = self._node.host.files, f"{self._node.settings.state_dir}/{name}"
        with contextlib.suppress(OSError):  # the disk refuses
            if self._node.terminate() and files.info(path):
                files.write(path, b"{", durable=True)
                self.fire(f"{kind} state is damaged")

    async def _api_outage(self):
        if self._node.agent:
            await self._a_moment()
        self.fire("API server is down")
        self._node.api.faults.outage()
        try:
            await self._a_while()
        finally:
            self._node.api.faults.heal()
            self._node.note("world", "the API server is back")

    async def _stale_watch(self):
        resource = (await self._one_of(self._node.api.watched)).rpartition("/")[2]
        resource = self._chance.choice(("", resource))
        self.fire("watch goes stale", resource)
        self._node.api.faults.silence_watches(resource, noticed_in=self._chance.uniform(1, 40))

    async def _broken_watch(self):
        await self._one_of(self._node.api.watched)
        self.fire("watch breaks")
        self._node.api.compact()
        self._node.api.faults.break_watches()

    async def _etcd_restore(self):
        node = self._node
        snapshot = node.api.snapshot()
        try:
            await self._a_while()
        finally:
            bump = self._chance.choice((0, 0, 10**6))
            self.fire("etcd is restored", f"revisions +{bump}")
            with node.workload.going_back():
                node.api.restore(snapshot, bump)
            node.safety.etcd_is_restored()

    async def _one_of(self, candidates):
        """Once there is one."""
        await self._a_moment()
        while not (found := candidates()):
            await asyncio.sleep(self._chance.uniform(0, 1.5))
        return self._chance.choice(found)


EVENTS = {
    "crash": Injector._crash,
    "power cut": Injector._power_cut,
    "agent is restarted": Injector._restart,
    "runtime is down": Injector._runtime_outage,
    "shim is frozen": Injector._frozen_shim,
    "sandbox dies": Injector._sandbox_dies,
    "container is killed": Injector._container_killed,
    "finished sandbox is removed": Injector._remains_removed,
    "disk is full": Injector._full_disk,
    "memory runs short": Injector._memory_short,
    "disk is read-only": Injector._read_only_disk,
    "clock jumps": Injector._clock_jump,
    "device plugin is away": Injector._plugin_away,
    "device state is damaged": lambda injector: injector._state_damaged("device", "devices.json"),
    "CSI driver is away": lambda injector: injector._driver_away("CSI", injector._node.storage),
    "DRA driver is away": lambda injector: injector._driver_away("DRA", injector._node.claims),
    "DRA state is damaged": lambda injector: injector._state_damaged("DRA", "claims.json"),
    "topology state is damaged": lambda injector: injector._state_damaged("topology", "topology.json"),
    "API server is down": Injector._api_outage,
    "watch goes stale": Injector._stale_watch,
    "watch breaks": Injector._broken_watch,
    "etcd is restored": Injector._etcd_restore,
}
KINDS = (*EVENTS, *CALL_FAULTS)
# As they are counted.
FIRED_KINDS = ("crash at an await", "crash in disk work", "power cut empties a file", *KINDS[1:])


def kinds_for(node):
    needs = {
        "API": node.api,
        "watch": node.api,
        "etcd": node.api,
        "device": node.has_plugin,
        "CSI": node.storage,
        "DRA": node.claims,
        "topology": node.pinning,
        "certificate": node.certificates,
    }
    return [kind for kind in KINDS if needs.get(kind.split()[0], True)]
