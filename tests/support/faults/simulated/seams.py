"""The seams as one agent process has them. Each call takes a seeded time, may fail, and may be its last."""

import asyncio
import contextlib
import errno
import posixpath
from functools import partial

from nodeagent.cluster.api.errors import Unreachable
from nodeagent.cri.errors import RuntimeFailure, TimedOut
from nodeagent.cri.state import Change
from nodeagent.cri.watch import PERIODS
from nodeagent.host.files import DISK_POLL_SECONDS
from nodeagent.host.seam import PATH_DEADLINE_SECONDS, HungPath, PathHung
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.tree import failure
from tests.support.faults.simulated.loop import outside

RUNTIME_TIMEOUT = 15  # runtimeRequestTimeout
RUNTIME_CHANGES = (
    *("run_sandbox", "stop_sandbox", "remove_sandbox", "create_container", "start_container"),
    *("stop_container", "remove_container", "update_container", "pull_image", "remove_image", "reopen_log"),
)
TEMPORARY = ".nodeagent-killed.tmp"  # as LinuxFiles names a file that it has yet to rename


class _Seam:
    """What a subclass does not name goes straight to the simulated part: it changes nothing there."""

    def __init__(self, node, process, part):
        self._node, self._process, self._part = node, process, part

    def __getattr__(self, name):
        found = getattr(self._part, name)
        if callable(found):
            setattr(self, name, found)
        return found

    async def _travel(self, operation, changes):
        self._process.require_alive()
        await asyncio.sleep(self._node.latency())
        self._may_die(operation, changes)

    def _may_die(self, operation, changes):
        self._process.require_alive()
        if self._node.injector.is_last_step(operation, changes):
            self._node.die("at an await")
            self._process.require_alive()


class FaultyRuntime(_Seam):
    def __getattr__(self, name):
        call = partial(self._change if name in RUNTIME_CHANGES else self._call, name)
        setattr(self, name, call)
        return call

    async def watch(self, hint):
        """With the real client's timers, which make up for the events that are lost."""
        node, loop = self._node, asyncio.get_running_loop()

        def relay(change):
            if change.topic == "runtime" or not node.injector.strikes("events", change.topic):
                loop.call_later(node.latency(), hint, change, context=self._process.context)

        async def repeat(topic, seconds):
            while True:
                await asyncio.sleep(seconds)
                hint(Change(topic))

        async with asyncio.TaskGroup() as tasks:
            for topic, seconds in PERIODS.items():
                tasks.create_task(repeat(topic, seconds))
            await self._part.watch(relay)

    async def _call(self, name, *args, **options):
        """Its delay lies before the answer is made, or after: that is when it can go stale."""
        self._may_die(name, False)
        if fault := self._node.injector.strikes("runtime", name):
            if name == "exec":
                self._node.safety.excuse(args[0])
            await self._go_wrong(fault, name)
        if (draw := self._node.chance.random()) < 0.15:
            await self._travel(name, False)
        answer = await getattr(self._part, name)(*args, **options)
        if draw > 0.65:
            await self._travel(name, False)
        return answer

    async def _change(self, name, *args, **options):
        node = self._node
        self._may_die(name, True)
        node.safety.asked(name, *args)
        fault = node.injector.strikes("runtime", name, changes=True)
        if fault in ("runtime call fails", "runtime call hangs"):
            await self._go_wrong(fault, name)
        is_late = fault == "runtime call lands after its timeout"
        work = outside(self._serve(name, args, options, fault, node.chance.uniform(0, 2) if is_late else 0))
        try:
            answer, error = (None, None) if is_late else await asyncio.shield(work)
        except asyncio.CancelledError:
            # The runtime may or may not notice in time that its caller has gone. A start is held open.
            if name != "start_container" and node.chance.random() < 0.5:
                work.cancel()
            raise
        await self._travel(name, True)
        if fault:
            raise TimedOut(f"{name} timed out")
        if error:
            raise error
        return answer

    async def _serve(self, name, args, options, fault, delay):
        node = self._node
        boot = node.clock.boot_id
        if name == "update_container":  # containerd takes these in turn
            async with node.updating:
                await asyncio.sleep(node.latency() + delay)
        else:
            await asyncio.sleep(node.latency() + delay)
        try:
            if node.clock.boot_id != boot:
                raise TimedOut("the power was cut")
            if (
                fault == "start is cut off"
                and (container := self._part.container(args[0])).state == "created"
            ):
                container.start(Behaviour(start_error="context canceled"))
            answer = await getattr(self._part, name)(*args, **options)
        except RuntimeFailure as error:
            node.note("runtime", name, node.describe(args[0]), "failed:", str(error))
            return None, error
        node.safety.record(name, answer)
        node.note("runtime", name, node.describe(answer if name == "create_container" else args[0]))
        if name == "start_container":
            node.safety.check_start(args[0])
        return answer, None

    async def _go_wrong(self, fault, name):
        if fault == "runtime call fails":
            await self._travel(name, False)
            raise RuntimeFailure(f"{name} has failed")
        await asyncio.sleep(RUNTIME_TIMEOUT)
        raise TimedOut(f"{name} timed out")


class FaultyApi(_Seam):
    async def call(self, request):
        node, changes = self._node, request.verb not in ("get", "list")
        self._may_die("api", changes)
        fault = node.injector.strikes("api", request.verb, changes)
        if fault == "API call fails":
            await self._travel("api", False)
            raise Unreachable("the API server answered with status 503", 503)
        if not fault:
            answer = await self._part.call(request)
            self._may_die("api", changes)
            return answer
        if fault == "API call times out yet succeeds":
            await self._part.call(request)
        await asyncio.sleep(request.seconds)
        raise Unreachable("the API server did not answer in time")


class FaultyHost(_Seam):
    """Work runs in one piece after a delay. A kill, an error or a hang can end it at any of its changes."""

    def __init__(self, node, process, host):
        super().__init__(node, process, host)
        self.files, self.mounts = _Files(node, self, host.files), _Mounts(node, self, host.mounts)
        self._turns = {}  # by path: a future for the end of the work on it
        self._hung_since = {}
        self._changes_left = None  # until the work under way hangs

    def cgroups(self, driver):
        return _Cgroups(self._node, self, self._part.cgroups(driver))

    def hung_paths(self):
        ages = ((path, self._node.clock.monotonic() - since) for path, since in self._hung_since.items())
        return [HungPath(path, age) for path, age in ages if age >= PATH_DEADLINE_SECONDS]

    async def offload(self, work, *args, **options):
        """A thread cannot be cancelled, so the work is done even if its caller has given up."""
        self._process.require_alive()
        loop = asyncio.get_running_loop()
        outcome = loop.create_future()
        loop.call_later(self._node.latency(), self._in_thread, partial(work, *args, **options), outcome)
        return await outcome

    async def offload_at(self, path, work, *args, **options):
        self._process.require_alive()
        node, loop = self._node, asyncio.get_running_loop()
        while earlier := self._turns.get(path):
            await self._wait_for(earlier, path)
        turn = self._turns[path] = loop.create_future()
        try:
            await self._travel("disk", False)
            if not (fault := node.injector.strikes("paths", path)):
                return work(*args, **options)
            node.safety.disk_refused(path)
            self._hung_since[path] = node.clock.monotonic()
            loop.call_later(PATH_DEADLINE_SECONDS + node.chance.uniform(0.1, 15), self._end_turn, path)
            self._changes_left = node.chance.randrange(3) if fault == "disk call hangs" else None
            with contextlib.suppress(Exception):  # nobody hears how it ends
                work(*args, **options)
            self._changes_left = None
            while True:
                await self._wait_for(turn, path)
        finally:
            if not turn.done() and path not in self._hung_since:
                self._end_turn(path)

    def before_change(self, operation, path, half_done=None):
        """`half_done` leaves what a kill in the middle of this change would."""
        node = self._node
        self._process.require_alive()
        if self._changes_left is not None:
            if not self._changes_left:
                raise failure(errno.ECANCELED, path)
            self._changes_left -= 1
        if node.injector.is_last_step(operation, True):
            if half_done and node.chance.random() < 0.5:
                with contextlib.suppress(OSError):
                    half_done()
            node.die(f"in disk work: {operation} {path}")
            self._process.require_alive()
        if node.injector.strikes("disk", operation, changes=True):
            node.safety.disk_refused(path)
            raise failure(errno.EIO, path)
        node.note("disk", operation, path)

    def _in_thread(self, work, outcome):
        try:
            self._may_die("disk", False)
            answer = work()
        except asyncio.CancelledError:
            return
        except Exception as error:
            if not outcome.done():
                outcome.set_exception(error)
        else:
            if not outcome.done():
                outcome.set_result(answer)

    async def _wait_for(self, turn, path):
        now = self._node.clock.monotonic()
        left = self._hung_since.get(path, now) + PATH_DEADLINE_SECONDS - now
        if left <= 0:
            self._node.safety.disk_refused(path)
            raise PathHung(path)
        await asyncio.wait([turn], timeout=left)

    def _end_turn(self, path):
        self._hung_since.pop(path, None)
        self._turns.pop(path).set_result(None)


class _Changes(_Seam):
    def __init__(self, node, host, part):
        super().__init__(node, None, part)
        self._host = host


def _change(name, path_at=0):
    def change(self, *args, **options):
        self._host.before_change(name, args[path_at])
        return getattr(self._part, name)(*args, **options)

    return change


class _Files(_Changes):
    overwrite, rename, compress = _change("overwrite"), _change("rename"), _change("compress", 1)
    make_socket, remove_entry = _change("make_socket"), _change("remove_entry")
    give_to_group, give_to_user = _change("give_to_group"), _change("give_to_user")

    async def watch(self, path, changed, rescan, moved=None, entry_changed=None):
        """Here and below with the real one's timers."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._part.watch(path, changed, rescan, moved, entry_changed))
            while True:
                await asyncio.sleep(rescan)
                changed()

    async def wait_for_disk(self, path, wanted):
        while not wanted(disk := self._part.disk(path)):
            await asyncio.sleep(DISK_POLL_SECONDS)
        return disk

    def read(self, path, limit=-1):
        self._before_read(path)
        return self._part.read(path, limit)

    def open_inside(self, root, path):
        self._before_read(f"{root}/{path}")
        return self._part.open_inside(root, path)

    def write(self, path, data, mode=0o644, durable=False):
        self._host.before_change("write", path, partial(self._leave_temporary, path))
        try:
            self._part.write(path, data, mode, durable)
        except OSError:
            self._node.safety.disk_refused(path)
            raise
        self._node.safety.disk_took(path)
        if durable:
            self._node.flush()

    def link(self, target, path):
        self._host.before_change("link", path, partial(self._leave_temporary, path))
        self._part.link(target, path)

    def make_directory(self, path, mode=0o755):
        found = self._part.info(path)
        if not found or found.kind != "directory":
            try:
                self._host.before_change("make_directory", path)
                self._part.make_directory(path, mode)
            except OSError:
                self._node.safety.folder_refused(path)
                raise

    def remove(self, path):
        if self._part.info(path, follow=False):
            self._node.safety.removing(path)
            self._host.before_change("remove", path, partial(self._remove_some, path))
            self._part.remove(path)

    def _before_read(self, path):
        if self._node.injector.strikes("disk", "read"):
            self._node.safety.read_failed(path)
            raise failure(errno.EIO, path)

    def _leave_temporary(self, path):
        self._part.write(f"{posixpath.dirname(path)}/{TEMPORARY}", b"")

    def _remove_some(self, path):
        if self._part.info(path, follow=False).kind == "directory":
            for name in self._part.names(path):
                if self._node.chance.random() < 0.7:
                    self._part.remove(f"{path}/{name}")


class _Mounts(_Changes):
    mount_tmpfs, bind_sub_path = _change("mount_tmpfs"), _change("bind_sub_path", 2)
    mount_hugetlbfs = _change("mount_hugetlbfs")
    hold_device, release_device = _change("hold_device", 1), _change("release_device")

    def unmount(self, path, doomed=""):
        self._node.safety.removing(path)
        self._host.before_change("unmount", path)
        self._part.unmount(path, doomed)


class _Cgroups(_Changes):
    def ensure(self, name, limits):
        self._host.before_change("ensure_cgroup", self.path(name))
        self._part.ensure(name, limits)

    def limit_existing(self, name, limits):
        self._host.before_change("limit_cgroup", self.path(name))
        self._part.limit_existing(name, limits)

    def remove(self, name):
        if self._part.limits(name) is not None:
            self._node.safety.removing_cgroup(self.path(name))
            self._host.before_change("remove_cgroup", self.path(name))
            self._part.remove(name)
