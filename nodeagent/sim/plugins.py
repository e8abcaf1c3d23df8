"""The PluginSockets seam in memory, and a device plugin to put on it.

A socket is an entry in the simulated files, so it can be watched, deleted, linked to and left behind.
"""

import asyncio
import contextlib
import contextvars
import errno
import logging
import posixpath
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from typing import Any, NoReturn

from nodeagent.backoff import Backoff
from nodeagent.devices import plugin, registration
from nodeagent.host.seam import Files
from nodeagent.plugins import registry
from nodeagent.plugins.seam import (
    PluginAway,
    PluginFailure,
    PluginSockets,
    Request,
    Response,
    Rpc,
    RpcHandler,
    call,
    check_dialable,
    check_servable,
)
from nodeagent.plugins.serving import SOCKET_NAME
from nodeagent.plugins.stubs import deviceplugin_pb2 as pb
from nodeagent.plugins.stubs import pluginregistration_pb2 as registry_pb
from nodeagent.sim.files import SimFiles
from nodeagent.waiting import Wakeup, first_of

log = logging.getLogger(__name__)

_Replies = asyncio.Queue[bytes | PluginFailure | None]  # None ends a call well


class _SimListener:
    def __init__(self, handlers: Sequence[RpcHandler]) -> None:
        self._handlers = {(each.rpc.service, each.rpc.name): each for each in handlers}
        self._context = contextvars.copy_context()  # a handler belongs to the server, not to its caller
        self._calls: dict[asyncio.Task[None], tuple[str, _Replies]] = {}
        self.is_open = True

    def accept(self, rpc: Rpc[Any, Any], request: bytes, replies: _Replies) -> asyncio.Task[None]:
        answering = self._answer(rpc, request, replies)
        task = asyncio.create_task(answering, name="plugin-call", context=self._context.copy())
        self._calls[task] = rpc.name, replies
        task.add_done_callback(self._calls.pop)
        return task

    async def _answer(self, rpc: Rpc[Any, Any], request: bytes, replies: _Replies) -> None:
        try:
            if (handler := self._handlers.get((rpc.service, rpc.name))) is None:
                raise PluginFailure("Method not found!", "Unimplemented")
            answers = handler.answers(handler.rpc.request.FromString(request))
            async with contextlib.aclosing(answers):
                async for answer in answers:
                    replies.put_nowait(answer.SerializeToString())
            replies.put_nowait(None)
        except Exception as error:
            if not isinstance(error, PluginFailure):
                log.exception("The handler of %s has failed", rpc.name)
            code = error.code if isinstance(error, PluginFailure) else "Unknown"
            replies.put_nowait(PluginFailure(f"{rpc.name}: {error}", code, str(error)))

    def close(self) -> None:
        self.is_open = False
        for task, (name, replies) in self._calls.items():
            replies.put_nowait(PluginAway(f"{name}: the plugin is unavailable (the socket was closed)"))
            task.cancel()


class SimPluginSockets:
    """One for each node, shared by its agent and its plugins."""

    def __init__(self, files: SimFiles) -> None:
        self._files = files
        self._listeners: dict[int, _SimListener] = {}  # by inode

    def through(self, files: SimFiles) -> "SimPluginSockets":
        """The same sockets, for a process that reaches the node's files its own way."""
        other = SimPluginSockets(files)
        other._listeners = self._listeners
        return other

    def dial(self, path: str) -> "SimPluginChannel":
        check_dialable(path)
        return SimPluginChannel(self, path)

    @contextlib.asynccontextmanager
    async def serve(self, path: str, handlers: Sequence[RpcHandler]) -> AsyncIterator[None]:
        check_servable(path)
        try:
            inode = self._files.make_socket(path)
        except OSError:
            raise OSError(errno.EINVAL, "no socket can be made there") from None
        self._listeners[inode] = _SimListener(handlers)
        try:
            yield
        finally:
            self._listeners.pop(inode).close()
            with contextlib.suppress(OSError):
                if (info := self._files.info(path)) and info.inode == inode:
                    self._files.remove(path)

    def listener_at(self, path: str) -> _SimListener | None:
        with contextlib.suppress(OSError):
            if info := self._files.info(path):
                return self._listeners.get(info.inode)
        return None


class SimPluginChannel:
    def __init__(self, sockets: SimPluginSockets, path: str) -> None:
        self._sockets, self._path = sockets, path
        self._listener: _SimListener | None = None
        self._calls: dict[_Replies, str] = {}
        self._is_closed = False

    async def unary(self, rpc: Rpc[Request, Response], request: Request, wait_for_ready: bool) -> Response:
        backoff = Backoff(0.1, 0.5)
        while wait_for_ready and not self._is_closed and not self._connect():
            await backoff.sleep()
        (answer,) = [each async for each in self.stream(rpc, request)]
        return answer

    async def stream(self, rpc: Rpc[Request, Response], request: Request) -> AsyncGenerator[Response, None]:
        if self._is_closed:
            raise PluginAway(f"{rpc.name}: the plugin has gone")
        if (listener := self._connect()) is None:
            raise PluginAway(f"{rpc.name}: the plugin is unavailable (nothing listens at {self._path})")
        replies = _Replies()
        self._calls[replies] = rpc.name
        handling = listener.accept(rpc, request.SerializeToString(), replies)
        try:
            while (reply := await replies.get()) is not None:
                if isinstance(reply, PluginFailure):
                    raise reply
                yield rpc.response.FromString(reply)
        finally:
            handling.cancel()
            del self._calls[replies]

    async def aclose(self) -> None:
        self._is_closed = True
        for replies, name in self._calls.items():
            replies.put_nowait(PluginAway(f"{name}: the plugin has gone"))

    def _connect(self) -> _SimListener | None:
        if not (self._listener and self._listener.is_open):
            self._listener = self._sockets.listener_at(self._path)
        return self._listener


class SimDevicePlugin:
    """It registers, and does so again whenever the agent has started anew. Cancelling `run` ends it.

    It needs only the two seams, so it also works on real sockets.
    """

    def __init__(self, resource: str, devices: Iterable[str]) -> None:
        self.resource = resource
        self.health = dict.fromkeys(devices, True)  # change it with `set_health`
        self.numa_nodes: dict[str, Sequence[int]] = {}  # by device; read with each listing
        self.wants_pre_start = False  # read at registration
        self.preferred: Sequence[str] = ()
        self.answer: dict[str, Any] = {}  # the fields of each Allocate answer; IDS is added to its envs
        self.delay = 0.0  # of each call about devices, in seconds
        self.refusals: dict[str, str] = {}  # the error of each call that is to fail, by its name
        self.calls: list[tuple[str, tuple[str, ...]]] = []  # Allocate and PreStartContainer, once served
        self.registrations: list[str] = []  # the error of each, or ""
        self._watchers: list[Wakeup] = []

    def set_health(self, **health: bool) -> None:
        self.health |= health
        for watcher in self._watchers:
            watcher.set()

    async def run(self, sockets: PluginSockets, files: Files, path: str) -> NoReturn:
        """With its socket in device-plugins/ it calls Register. In plugins_registry/ it waits to be found."""
        backoff = Backoff(1, 10)
        while True:
            with contextlib.suppress(OSError):
                files.make_directory(posixpath.dirname(path))
                async with sockets.serve(path, self._handlers()):
                    backoff.reset()
                    await first_of(_until_deleted(files, path), self._register(sockets, path))
            await backoff.sleep()

    async def _register(self, sockets: PluginSockets, path: str) -> None:
        folder, name = posixpath.split(path)
        request = pb.RegisterRequest(version=registration.VERSION, endpoint=name, resource_name=self.resource)
        backoff = Backoff(1, 10)
        while posixpath.basename(folder) == registration.FOLDER:
            try:
                async with contextlib.aclosing(sockets.dial(f"{folder}/{SOCKET_NAME}")) as channel:
                    await call(channel, registration.REGISTER, request)
                self.registrations.append("")
                break
            except PluginAway:
                pass
            except PluginFailure as failure:
                self.registrations.append(str(failure))
            await backoff.sleep()
        await asyncio.Event().wait()

    def _handlers(self) -> list[RpcHandler]:
        return [
            registry.GET_INFO.answered_by(self._info),
            registry.NOTIFY_STATUS.answered_by(self._note_status),
            plugin.GET_OPTIONS.answered_by(self._options),
            plugin.LIST_AND_WATCH.streamed_by(self._listings),
            plugin.GET_PREFERRED.answered_by(self._preference),
            plugin.ALLOCATE.answered_by(self._allocate),
            plugin.PRE_START.answered_by(self._pre_start),
        ]

    async def _info(self, _: object) -> registry_pb.PluginInfo:
        return registry_pb.PluginInfo(
            type=registration.DEVICE_PLUGIN, name=self.resource, supported_versions=[registration.VERSION]
        )

    async def _note_status(
        self, status: registry_pb.RegistrationStatus
    ) -> registry_pb.RegistrationStatusResponse:
        self.registrations.append(status.error)
        return registry_pb.RegistrationStatusResponse()

    async def _options(self, _: object) -> pb.DevicePluginOptions:
        return pb.DevicePluginOptions(
            pre_start_required=self.wants_pre_start, get_preferred_allocation_available=True
        )

    def _topology(self, device: str) -> pb.TopologyInfo:
        return pb.TopologyInfo(nodes=[pb.NUMANode(ID=node) for node in self.numa_nodes.get(device, ())])

    async def _listings(self, _: object) -> AsyncGenerator[pb.ListAndWatchResponse, None]:
        self._watchers.append(changed := Wakeup())
        try:
            while True:
                yield pb.ListAndWatchResponse(
                    devices=[
                        pb.Device(
                            ID=name,
                            health="Healthy" if healthy else "Unhealthy",
                            topology=self._topology(name),
                        )
                        for name, healthy in self.health.items()
                    ]
                )
                await changed.wait()
        finally:
            self._watchers.remove(changed)

    async def _preference(self, _: object) -> pb.PreferredAllocationResponse:
        await self._hesitate(plugin.GET_PREFERRED.name)
        return pb.PreferredAllocationResponse(container_responses=[{"deviceIDs": self.preferred}])

    async def _allocate(self, request: pb.AllocateRequest) -> pb.AllocateResponse:
        await self._hesitate(plugin.ALLOCATE.name)
        ids = tuple(request.container_requests[0].devices_ids)
        self.calls.append((plugin.ALLOCATE.name, ids))
        envs = self.answer.get("envs", {}) | {"IDS": ",".join(ids)}
        return pb.AllocateResponse(container_responses=[self.answer | {"envs": envs}])

    async def _pre_start(self, request: pb.PreStartContainerRequest) -> pb.PreStartContainerResponse:
        await self._hesitate(plugin.PRE_START.name)
        self.calls.append((plugin.PRE_START.name, tuple(request.devices_ids)))
        return pb.PreStartContainerResponse()

    async def _hesitate(self, method: str) -> None:
        await asyncio.sleep(self.delay)
        if method in self.refusals:
            raise PluginFailure(self.refusals[method])


async def _until_deleted(files: Files, path: str) -> None:
    deleted = asyncio.Event()
    await first_of(files.watch(path, lambda: None if files.info(path) else deleted.set(), 1), deleted.wait())
