"""The plugin registry: watches plugins_registry/, and hands each socket to the handler of its type."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, suppress
from typing import NoReturn, Protocol

from nodeagent.backoff import Backoff
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import NODE, Subject
from nodeagent.model.problem import Problem
from nodeagent.plugins.seam import PluginFailure, PluginSockets, Rpc, call
from nodeagent.plugins.serving import remedy_for
from nodeagent.plugins.stubs import pluginregistration_pb2 as pb
from nodeagent.waiting import Wakeup

_SERVICE = "pluginregistration.Registration"
GET_INFO = Rpc(_SERVICE, "GetInfo", pb.InfoRequest, pb.PluginInfo)
NOTIFY_STATUS = Rpc(
    _SERVICE, "NotifyRegistrationStatus", pb.RegistrationStatus, pb.RegistrationStatusResponse
)

FOLDER = "plugins_registry"
PLUGIN_REFUSED = "DevicePluginRefused"
ENDPOINT_FOLDERS = (FOLDER, "device-plugins", "plugins")
RESCAN_SECONDS, FAILED_RESCAN_SECONDS = 60, 10
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 1, 120

Socket = tuple[str, int, int]  # its path, and the inode and time that tell it from a successor
Follow = Callable[[], Awaitable[None]]


class Unacceptable(PluginFailure):
    """Trying again would change nothing."""


class PluginHandler(Protocol):
    """Takes the plugins of one type. Either method refuses one by raising PluginFailure."""

    refusal_reason: str  # of the event
    is_confined: bool  # its plugins' endpoints must lie in the folders for plugins

    def validate(self, name: str, versions: Sequence[str]) -> None: ...

    def connect(
        self, name: str, endpoint: str, versions: Sequence[str]
    ) -> AbstractAsyncContextManager[Follow]:
        """What it gives is run once the plugin has been told, and cancelled if its socket goes."""


async def confined(host: Host, path: str, folders: Sequence[str]) -> str:
    """The path itself, provided that it stays within the folders when its links are followed."""

    def is_within() -> bool:
        real = host.files.without_links(path)
        return any(real.startswith(f"{host.files.without_links(folder)}/") for folder in folders)

    try:
        if "\0" not in path and os.path.isabs(path) and await host.offload_at(path, is_within):
            return path
    except OSError as error:
        raise PluginFailure(f"its endpoint {path[:200]!r} cannot be reached: {error.strerror}") from None
    raise Unacceptable(f"its endpoint {path[:200]!r} is not within {' or '.join(folders)}")


def report_refusal(journal: Journal, name: str, failure: PluginFailure, reason: str = PLUGIN_REFUSED) -> str:
    message = f"The plugin for {name[:320]!r} is refused: {failure}"
    journal.warning(NODE, reason, message)
    return message


class PluginRegistry:
    def __init__(
        self,
        root_dir: str,
        handlers: Mapping[str, PluginHandler],
        sockets: PluginSockets,
        host: Host,
        journal: Journal,
    ) -> None:
        """`handlers` are by the type that a plugin gives, such as "DevicePlugin"."""
        self._folder = os.path.join(root_dir, FOLDER)
        self._endpoint_folders = [os.path.join(root_dir, name) for name in ENDPOINT_FOLDERS]
        self._handlers = handlers
        self._sockets = sockets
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
                await changed.wait(FAILED_RESCAN_SECONDS if self.problems else None)
                sockets, failures = await self._scan()
                self._report(failures)
                for gone in sorted(attended.keys() - sockets):
                    if not any(f"{gone[0]}/".startswith(f"{path}/") for path in failures):
                        attended.pop(gone).cancel()
                for new in sorted(sockets - attended.keys()):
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
                async with AsyncExitStack() as held:
                    follow = await self._register(path, held)
                    return await follow()
            except Unacceptable:
                return None
            except PluginFailure as failure:
                message = f"{failure}. Start its plugin, or remove the socket."
                self._journal.warning(Subject("File", path), "FailedPluginRegistration", message)
            await backoff.sleep()

    async def _register(self, path: str, held: AsyncExitStack) -> Follow:
        async with aclosing(self._sockets.dial(path)) as channel:
            info = await call(channel, GET_INFO, pb.InfoRequest(), patient=True)
            try:
                follow = await self._hand_over(info, path, held)
            except PluginFailure as failure:
                handler = self._handlers.get(info.type)
                reason = handler.refusal_reason if handler else PLUGIN_REFUSED
                status = pb.RegistrationStatus(
                    error=report_refusal(self._journal, info.name, failure, reason)
                )
                with suppress(PluginFailure):  # many a plugin exits on hearing it
                    await call(channel, NOTIFY_STATUS, status)
                raise
            await call(channel, NOTIFY_STATUS, pb.RegistrationStatus(plugin_registered=True))
            return follow

    async def _hand_over(self, info: pb.PluginInfo, path: str, held: AsyncExitStack) -> Follow:
        if (handler := self._handlers.get(info.type)) is None:
            taken = " and ".join(self._handlers)
            raise Unacceptable(f"its type is {info.type[:80]!r}, and this node takes only {taken}")
        handler.validate(info.name, info.supported_versions)
        endpoint = info.endpoint or path
        if handler.is_confined:
            await confined(self._host, endpoint, self._endpoint_folders)
        elif "\0" in endpoint or not os.path.isabs(endpoint):
            raise Unacceptable(f"its endpoint {endpoint[:200]!r} is not the absolute path of a socket")
        return await held.enter_async_context(handler.connect(info.name, endpoint, info.supported_versions))
