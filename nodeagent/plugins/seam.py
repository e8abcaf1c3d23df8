"""The PluginSockets seam: gRPC calls on Unix sockets, from the agent to plugins and back.

It knows no plugin API. Each declares its calls as `Rpc`s, so a new kind of plugin leaves the seam as it is.
"""

import asyncio
import errno
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from google.protobuf.message import Message

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)

CONNECT_SECONDS = 10
CALL_SECONDS = 30
LONGEST_SOCKET_PATH = 107


class PluginFailure(Exception):
    """The other side refused, answered nonsense or took too long. The text says which."""

    def __init__(self, text: str, code: str = "Unknown", details: str = "") -> None:
        """`code` is gRPC's, as Go spells it. `details` are the other side's own words."""
        super().__init__(text)
        self.code, self.details = code, details or text


class PluginAway(PluginFailure):
    """It has gone or been replaced, so another try may succeed."""

    def __init__(self, text: str, details: str = "") -> None:
        super().__init__(text, "Unavailable", details)


@dataclass(frozen=True)
class Rpc(Generic[Request, Response]):
    service: str  # with its package, as in the .proto file
    name: str
    request: type[Request]
    response: type[Response]

    def answered_by(self, answer: Callable[[Request], Awaitable[Response]]) -> "RpcHandler":
        async def once(request: Request) -> AsyncGenerator[Response, None]:
            yield await answer(request)

        return RpcHandler(self, once)

    def streamed_by(self, answers: Callable[[Request], AsyncGenerator[Response, None]]) -> "RpcHandler":
        return RpcHandler(self, answers)


@dataclass(frozen=True)
class RpcHandler:
    """It refuses by raising PluginFailure, which reaches the caller with its code."""

    rpc: Rpc[Any, Any]
    answers: Callable[[Any], AsyncGenerator[Any, None]]  # on the wire, one answer is a stream of one


class PluginChannel(Protocol):
    """Connects at the first call, and anew after a loss. Calls raise PluginFailure, and have no deadline."""

    async def unary(self, rpc: Rpc[Request, Response], request: Request, wait_for_ready: bool) -> Response:
        """If nobody listens, it either waits or raises PluginAway. Cancelling it cancels the handler."""

    def stream(self, rpc: Rpc[Request, Response], request: Request) -> AsyncGenerator[Response, None]: ...

    async def aclose(self) -> None:
        """Calls under way, and later ones, end with PluginAway. Safe to repeat."""


class PluginSockets(Protocol):
    def dial(self, path: str) -> PluginChannel:
        """Touches nothing yet. Raises PluginFailure if the path is too long for a socket."""

    def serve(self, path: str, handlers: Sequence[RpcHandler]) -> AbstractAsyncContextManager[None]:
        """Makes the socket, in place of any that is there, or raises OSError. The folder must exist.

        Connections outlive the socket's file. At the end the file is removed, handlers are cancelled, and
        their callers get PluginAway.
        """


async def call(
    channel: PluginChannel, rpc: Rpc[Request, Response], request: Request, patient: bool = False
) -> Response:
    """With a deadline. `patient` waits for a plugin that does not listen yet."""
    seconds = CONNECT_SECONDS if patient else CALL_SECONDS
    try:
        async with asyncio.timeout(seconds):
            return await channel.unary(rpc, request, wait_for_ready=patient)
    except TimeoutError:
        raise PluginFailure(f"{rpc.name}: no answer within {seconds} s") from None


def check_dialable(path: str) -> None:
    if len(os.fsencode(path)) > LONGEST_SOCKET_PATH:
        raise PluginFailure(f"{path} is longer than the {LONGEST_SOCKET_PATH} bytes of a socket's address")


def check_servable(path: str) -> None:
    if len(os.fsencode(path)) > LONGEST_SOCKET_PATH:
        raise OSError(errno.ENAMETOOLONG, f"a socket's path holds at most {LONGEST_SOCKET_PATH} bytes")
