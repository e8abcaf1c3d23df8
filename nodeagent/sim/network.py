"""A network on which a function decides who answers."""

import errno
from collections.abc import Callable

from nodeagent.host.network import HttpAnswer, HttpRequest


class SimNetwork:
    def __init__(self, answers: Callable[[str, int], bool]) -> None:
        """`answers(host, port)` says whether a healthy server listens there now."""
        self._answers = answers

    async def http_get(self, request: HttpRequest, timeout: float) -> HttpAnswer:
        await self.tcp_connect(request.host, request.port, timeout)
        return HttpAnswer(200, b"ok")

    async def tcp_connect(self, host: str, port: int, timeout: float) -> None:
        if not self._answers(host, port):
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"{host}:{port}: connection refused")

    async def grpc_health(self, host: str, port: int, service: str, timeout: float) -> str:
        await self.tcp_connect(host, port, timeout)
        return "SERVING"
