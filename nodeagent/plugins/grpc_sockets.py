"""The PluginSockets seam on real sockets."""

import asyncio
import errno
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any

import grpc

from nodeagent.cri.connection import go_name, target
from nodeagent.plugins.seam import (
    PluginAway,
    PluginFailure,
    Request,
    Response,
    Rpc,
    RpcHandler,
    check_dialable,
    check_servable,
)

_OPTIONS = (
    ("grpc.default_authority", "localhost"),  # grpc's own is the escaped path, which Rust servers refuse
    ("grpc.max_receive_message_length", 16 << 20),  # some plugins list a device for each MiB of a GPU
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),  # a restarted plugin must not inherit the last one's back-off
)


class GrpcPluginSockets:
    def dial(self, path: str) -> "GrpcPluginChannel":
        check_dialable(path)
        return GrpcPluginChannel(path)

    @asynccontextmanager
    async def serve(self, path: str, handlers: Sequence[RpcHandler]) -> AsyncIterator[None]:
        check_servable(path)
        server = grpc.aio.server(handlers=[*map(_for_grpc, handlers)])
        try:
            try:
                server.add_insecure_port(target(path))
            except RuntimeError:
                raise OSError(errno.EINVAL, "no socket can be made there") from None
            await server.start()
            yield
        finally:
            await server.stop(None)


def _for_grpc(handler: RpcHandler) -> grpc.GenericRpcHandler:
    async def answer(request: Any, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        try:
            async with aclosing(handler.answers(request)) as answers:
                async for each in answers:
                    await context.write(each)
        except PluginFailure as failure:
            code = next(code for code in grpc.StatusCode if go_name(code) == failure.code)
            await context.abort(code, str(failure))

    rpc = handler.rpc
    method = grpc.unary_stream_rpc_method_handler(
        answer, rpc.request.FromString, rpc.response.SerializeToString
    )
    return grpc.method_handlers_generic_handler(rpc.service, {rpc.name: method})


class GrpcPluginChannel:
    def __init__(self, path: str) -> None:
        self._channel = grpc.aio.insecure_channel(target(path), _OPTIONS)

    async def unary(self, rpc: Rpc[Request, Response], request: Request, wait_for_ready: bool) -> Response:
        with _failures(rpc.name):
            method = self._channel.unary_unary(
                f"/{rpc.service}/{rpc.name}", rpc.request.SerializeToString, rpc.response.FromString
            )
            return _readable(rpc, await method(request, wait_for_ready=wait_for_ready))

    async def stream(self, rpc: Rpc[Request, Response], request: Request) -> AsyncGenerator[Response, None]:
        with _failures(rpc.name):
            method = self._channel.unary_stream(
                f"/{rpc.service}/{rpc.name}", rpc.request.SerializeToString, rpc.response.FromString
            )
            answers = method(request)
            try:
                async for answer in answers:
                    yield _readable(rpc, answer)
            finally:
                answers.cancel()

    async def aclose(self) -> None:
        await self._channel.close()


def _readable(rpc: Rpc[Any, Response], answer: Response | None) -> Response:
    if answer is None:  # what grpc hands over where it cannot parse
        raise PluginFailure(f"{rpc.name}: the answer cannot be read", "Internal")
    return answer


@contextmanager
def _failures(method: str) -> Iterator[None]:
    try:
        yield
    except grpc.aio.AioRpcError as error:
        details = error.details() or error.code().name
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            raise PluginAway(f"{method}: the plugin is unavailable ({details})", details) from None
        raise PluginFailure(f"{method}: {details}", go_name(error.code()), details) from None
    except (asyncio.CancelledError, grpc.aio.UsageError):
        # That is also how grpc ends the calls of a channel that someone has closed.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise PluginAway(f"{method}: the plugin has gone") from None
