"""One gRPC channel to a CRI endpoint: deadlines, reconnection, and statuses turned into our errors."""

import os
import re
import stat
import time
from collections.abc import AsyncIterator
from typing import TypeVar
from urllib.parse import quote

import grpc
from google.protobuf.message import Message

from nodeagent.cri.api_pb2 import VersionRequest
from nodeagent.cri.api_pb2_grpc import ImageServiceStub, RuntimeServiceStub
from nodeagent.cri.dialects import dialect_at
from nodeagent.cri.errors import (
    RuntimeFailure,
    RuntimeNotFound,
    TimedOut,
    TooLarge,
    Unavailable,
    Unimplemented,
)
from nodeagent.cri.lingering import Lingering
from nodeagent.cri.metrics import CallMetrics

Answer = TypeVar("Answer", bound=Message)

_OPTIONS = (
    ("grpc.max_receive_message_length", 80 << 20),  # containerd sends 16 MiB unless told otherwise, CRI-O 80
    ("grpc.default_authority", "localhost"),  # as the kubelet; Rust servers refuse grpc's, an escaped path
    ("grpc.max_metadata_size", 1 << 20),  # an error's text travels as metadata, and can be long
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),  # by default it grows to two minutes
    ("grpc.enable_retries", 0),  # we make none, and their filter costs every call CPU
    ("grpc.http2.bdp_probe", 0),  # a ping after each answer, to size a window that on a socket can be fixed
    ("grpc.http2.lookahead_bytes", 4 << 20),
    ("grpc.enable_channelz", 0),  # figures that nobody reads
    ("grpc.use_local_subchannel_pool", 1),  # a new channel must not inherit another's back-off
)
_DEADLINE_DOUBT = 0.01
_VAGUE = (grpc.StatusCode.UNKNOWN, grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED)
_LONGEST_SOCKET_PATH = 107
_PING_SECONDS = 2
_TOO_LARGE = re.compile(r"message (?:after decompression )?larger than max(?: \((\d+) vs)?")  # grpc's words
_STARTING = "server is not initialized yet"  # containerd listens before CRI is up, and begins an error so


def go_name(code: grpc.StatusCode) -> str:
    return str(code.name).title().replace("_", "").replace("Cancelled", "Canceled")


def target(socket_path: str) -> str:
    """grpc reads an address as a URI, in which "//", "%", "?" and "#" would not stand for themselves."""
    return f"unix:{quote(socket_path, safe='')}"


class CriConnection:
    def __init__(
        self, endpoint: str, timeout: float, metrics: CallMetrics, only_images: bool = False
    ) -> None:
        self._only_images = only_images
        self._setting = "imageServiceEndpoint" if only_images else "containerRuntimeEndpoint"
        self._endpoint = endpoint
        self._path = endpoint.removeprefix("unix://")
        self._path_is_too_long = len(os.fsencode(self._path)) > _LONGEST_SOCKET_PATH
        # For a path that it refuses, grpc makes a dud channel, and watching one hangs the process at exit.
        path = os.devnull if self._path_is_too_long else self._path
        self._channel = grpc.aio.insecure_channel(target(path), _OPTIONS)
        stubs = (RuntimeServiceStub, ImageServiceStub)
        self._methods = {name: call for stub in stubs for name, call in vars(stub(self._channel)).items()}
        self._timeout = timeout
        self._metrics = metrics
        self.lingering = Lingering(self._path)

    async def close(self) -> None:
        self.lingering.close()
        await self._channel.close()

    async def call(
        self, method: str, request: Message, answer: type[Answer], timeout: float | None = None
    ) -> Answer:
        seconds = self._timeout if timeout is None else timeout
        began = time.monotonic()
        try:
            response = await self._ask(method, request, seconds)
            if not isinstance(response, answer):  # grpc hands over None where it cannot parse
                raise RuntimeFailure(f"the answer to {method} from {self._endpoint} is not valid CRI v1")
        except RuntimeFailure:
            self._metrics.failed(method)
            raise
        finally:
            self._metrics.finished(method, time.monotonic() - began)
        return response

    async def stream(self, method: str, request: Message, answer: type[Answer]) -> AsyncIterator[Answer]:
        call = self._methods[method](request)
        try:
            async for response in call:
                yield response if isinstance(response, answer) else answer()
        except grpc.aio.AioRpcError as error:
            raise await self._failure(method, error) from None
        finally:
            call.cancel()

    async def until_connected(self, wanted: bool) -> None:
        """Wait for the channel to be up, or to be down."""
        while True:
            state = self._channel.get_state(try_to_connect=True)
            if (state == grpc.ChannelConnectivity.READY) == wanted:
                return
            await self._channel.wait_for_state_change(state)

    async def _ask(self, method: str, request: Message, seconds: float) -> object:
        """containerd shares our deadline, and can reach it first.

        It then answers with a vague error or, if asked for stats, with every pod's figures left out.
        """
        due = time.monotonic() + seconds - _DEADLINE_DOUBT
        try:
            response = await self._methods[method](request, timeout=seconds)
            if time.monotonic() < due or not method.endswith("Stats"):
                return response
        except grpc.aio.AioRpcError as error:
            if time.monotonic() < due or error.code() not in _VAGUE:
                raise await self._failure(method, error) from None
        raise TimedOut(f"{method} got no answer within {seconds:g}s")

    async def _answers(self) -> bool:
        """UNAVAILABLE is both grpc's word for a lost connection and the runtime's for a lost plugin."""
        if self._channel.get_state() != grpc.ChannelConnectivity.READY:
            return False
        try:  # the channel's state may lag behind a connection that has just closed
            await self._methods["Version"](VersionRequest(), timeout=_PING_SECONDS)
        except grpc.aio.AioRpcError as error:
            return error.code() != grpc.StatusCode.UNAVAILABLE and not (error.details() or "").startswith(
                _STARTING
            )
        return True

    async def _failure(self, method: str, error: grpc.aio.AioRpcError) -> RuntimeFailure:
        code, text = error.code(), error.details() or error.code().name
        if text.startswith(_STARTING) or (code == grpc.StatusCode.UNAVAILABLE and not await self._answers()):
            where = f"at {self._endpoint}: {self._cause(text)}"
            if self._only_images:
                return RuntimeFailure(f"cannot reach the image service {where}")
            return Unavailable(f"cannot reach the container runtime {where}")
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            return TimedOut(f"{method} timed out: {text}")
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED and (sizes := _TOO_LARGE.search(text)):
            return TooLarge(f"{method}: {text}", int(sizes[1] or 0))
        if code == grpc.StatusCode.NOT_FOUND:
            return RuntimeNotFound(text)
        if code == grpc.StatusCode.UNIMPLEMENTED and method in ("Version", "Status"):
            return Unimplemented(
                f'{self._endpoint} answers, but CRI v1 is disabled there: take "cri" out of disabled_plugins '
                "in containerd's config.toml, or look in its log for why the plugin failed, and restart it"
            )
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return Unimplemented(text)
        failure = RuntimeFailure(text)
        failure.code = go_name(code)
        return failure

    def _cause(self, text: str) -> str:
        if text.startswith(_STARTING):
            return "it is still starting"
        runtime = dialect_at(self._endpoint).title
        if self._path_is_too_long:
            return f"a socket's path cannot be longer than {_LONGEST_SOCKET_PATH} bytes"
        try:
            is_socket = stat.S_ISSOCK(os.stat(self._path).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return f"there is no such socket; start {runtime}, or correct {self._setting}"
        except OSError as error:
            return f"{error.strerror}".lower()
        if not is_socket:
            return f"that is not a socket; correct {self._setting}"
        if not os.access(self._path, os.W_OK):
            return "permission denied; run as root"
        if "refused" in text:
            return f"connection refused; the socket is there but nothing listens, so start {runtime}"
        return f"the connection failed ({text})"
