"""The one call of gRPC's health protocol. Its messages have the form of protobuf's wrappers: no stubs."""

import asyncio
import errno

import grpc
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import StringValue, UInt32Value

from nodeagent.host.http_wire import PROBE_AGENT
from nodeagent.host.network import authority

_STATUSES = ("UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN")
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a probe would inherit the last one's back-off
    ("grpc.primary_user_agent", PROBE_AGENT),
)
_RETRY_SECONDS = 1  # after which grpc connects again; the kubelet waits for that while there is time
_REPORT_SECONDS = 0.05  # before the deadline, to say why the last try failed


async def check_health(host: str, port: int, service: str, timeout: float) -> str:
    target = f"{'ipv6' if ':' in host else 'ipv4'}:{authority(host, port)}"
    options = (*_OPTIONS, ("grpc.default_authority", authority(host, port)))
    try:
        async with grpc.aio.insecure_channel(target, options) as channel:
            answer = await _ask(channel, StringValue(value=service).SerializeToString(), timeout)
        status = UInt32Value.FromString(answer).value
    except DecodeError:
        raise OSError(errno.EPROTO, "the answer cannot be read") from None
    except grpc.aio.AioRpcError as error:
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise TimeoutError from None
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            raise OSError(errno.EPROTO, "the server does not offer grpc.health.v1.Health") from None
        if error.code() == grpc.StatusCode.UNAVAILABLE and "Connection refused" in (error.details() or ""):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "") from None
        raise OSError(errno.EPROTO, f"{error.code().name}: {error.details()}") from None
    return _STATUSES[status if status < len(_STATUSES) else 0]


async def _ask(channel: grpc.aio.Channel, request: bytes, timeout: float) -> bytes:
    check: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
    check = channel.unary_unary("/grpc.health.v1.Health/Check")
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout
    try:
        return await check(request, timeout=timeout)
    except grpc.aio.AioRpcError as error:
        if timeout <= _RETRY_SECONDS or channel.get_state() != grpc.ChannelConnectivity.TRANSIENT_FAILURE:
            raise
        try:
            async with asyncio.timeout_at(deadline - _REPORT_SECONDS):
                await channel.channel_ready()
        except TimeoutError:
            raise error from None
    return await check(request, timeout=deadline - loop.time())
