"""Plugins that put a socket into plugins_registry/ and wait to be found."""

import asyncio
import contextlib
import os
from typing import NoReturn

from nodeagent.backoff import Backoff
from nodeagent.devices import registration
from nodeagent.devices.client import GrpcPlugin, call, open_channel
from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.plugin import DevicePlugin, PluginFailure
from nodeagent.devices.registration import Unacceptable, check_plugin, confined, report_refusal
from nodeagent.devices.serving import remedy_for
from nodeagent.devices.stubs import pluginregistration_pb2 as pb
from nodeagent.devices.stubs.pluginregistration_pb2_grpc import RegistrationStub
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.problem import Problem
from nodeagent.waiting import Wakeup

FOLDER = "plugins_registry"
RESCAN_SECONDS, TROUBLED_RESCAN_SECONDS = 60, 10
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 1, 120

Socket = tuple[str, int, int]  # its path, and the inode and time that tell it from a successor


class PluginWatcher:
    def __init__(self, root_dir: str, inventory: DeviceInventory, host: Host, journal: Journal) -> None:
        self._folder = os.path.join(root_dir, FOLDER)
        self._homes = [os.path.join(root_dir, name) for name in (FOLDER, registration.FOLDER, "plugins")]
        self._inventory = inventory
        self._host = host
        self._journal = journal
        self.problems: list[Problem] = []

    async def run(self) -> NoReturn:
        changed = Wakeup()
        attended: dict[Socket, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            watch = self._host.files.watch(self._folder, changed.set, RESCAN_SECONDS)
            tasks.create_task(watch, name="plugin-watch")
            while True:
                await changed.wait(TROUBLED_RESCAN_SECONDS if self.problems else None)
                sockets, failures = await self._scan()
                self._report(failures)
                for gone in attended.keys() - sockets:
                    if not any(f"{gone[0]}/".startswith(f"{path}/") for path in failures):
                        attended.pop(gone).cancel()
                for new in sockets - attended.keys():
                    attended[new] = tasks.create_task(self._attend(new[0]), name="plugin-socket")
        raise AssertionError("unreachable")

    async def _scan(self) -> tuple[set[Socket], dict[str, OSError]]:
        """Entry by entry, so that one that hangs hides no other."""
        sockets: set[Socket] = set()
        failures: dict[str, OSError] = {}
        pending = [self._folder]
        while pending:
            path = pending.pop()
            try:
                socket, names = await self._host.offload_at(path, self._look_at, path)
            except OSError as error:
                if path == self._folder or not isinstance(error, FileNotFoundError):
                    failures[path] = error
                continue
            sockets.update([socket] if socket else ())
            pending += [os.path.join(path, name) for name in names if not name.startswith(".")]
        return sockets, failures

    def _look_at(self, path: str) -> tuple[Socket | None, list[str]]:
        files = self._host.files
        if path == self._folder:
            files.make_directory(path, 0o750)
        info = files.info(path, follow=path == self._folder)
        if info and info.kind == "socket":
            return (path, info.inode, info.modified_ns), []
        return None, files.names(path) if info and info.kind == "directory" else []

    def _report(self, failures: dict[str, OSError]) -> None:
        known, self.problems = self.problems, []
        for path, error in failures.items():
            problem = Problem(f"plugins there cannot register ({error.strerror})", remedy_for(error), path)
            self.problems.append(problem)
            if problem not in known:
                message = f"Cannot look for plugins there ({error.strerror}). {problem.remedy}"
                self._journal.warning(Subject("File", path), "FailedPluginScan", message)

    async def _attend(self, path: str) -> None:
        backoff = Backoff(FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS)
        while True:
            try:
                plugin = await self._introduce(path)
                break
            except Unacceptable:
                return
            except PluginFailure as failure:
                message = f"{failure}. Start its plugin, or remove the socket."
                self._journal.warning(Subject("File", path), "FailedPluginRegistration", message)
            await backoff.sleep()
        await self._inventory.follow(plugin)

    async def _introduce(self, path: str) -> DevicePlugin:
        async with open_channel(path) as channel:
            stub = RegistrationStub(channel)  # type: ignore[no-untyped-call]
            info = await call(stub, "GetInfo", pb.InfoRequest(), patient=True)
            try:
                plugin = await self._connect(info, path)
            except PluginFailure as failure:
                status = pb.RegistrationStatus(error=report_refusal(self._journal, info.name, failure))
                with contextlib.suppress(PluginFailure):  # many a plugin exits on hearing it
                    await call(stub, "NotifyRegistrationStatus", status)
                raise
            try:
                await call(stub, "NotifyRegistrationStatus", pb.RegistrationStatus(plugin_registered=True))
            except BaseException:
                await plugin.close()
                raise
            return plugin

    async def _connect(self, info: pb.PluginInfo, path: str) -> DevicePlugin:
        if info.type != "DevicePlugin":
            raise Unacceptable(f"its type is {info.type[:80]!r}, and this node takes only DevicePlugin")
        check_plugin(info.name, info.supported_versions)
        endpoint = await confined(self._host, info.endpoint or path, self._homes)
        return await GrpcPlugin.connect(info.name, endpoint)
