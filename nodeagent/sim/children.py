"""Simulated child processes: functions, installed under the names of programs and scripts."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence

from nodeagent.host.children import CHILD_SECONDS, ChildFailed

# Takes the arguments, stdin and the added variables. It gives the output, or raises ChildFailed.
ChildMain = Callable[[Sequence[str], bytes, Mapping[str, str]], Awaitable[bytes]]


class SimChildProcesses:
    def __init__(self) -> None:
        self.installed: dict[str, ChildMain] = {}  # by the file's name, without its folder

    async def run_program(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
        return await self._run(command[0], command[1:], b"", variables)

    async def run_plugin(self, command: Sequence[str], variables: Mapping[str, str], request: bytes) -> bytes:
        return await self._run(command[0], command[1:], request, variables)

    async def run_tool(self, command: Sequence[str], seconds: float | None = None) -> bytes:
        return await self._run(command[0], command[1:], b"", {}, seconds)

    async def run_script(self, path: str, *arguments: str, stdin: bytes = b"") -> bytes:
        return await self._run(path, arguments, stdin, {})

    async def stream_tool(self, command: Sequence[str]) -> AsyncGenerator[bytes, None]:
        yield await self.run_tool(command)

    async def _run(
        self,
        path: str,
        arguments: Sequence[str],
        stdin: bytes,
        variables: Mapping[str, str],
        seconds: float | None = None,
    ) -> bytes:
        seconds = seconds or CHILD_SECONDS
        if not (main := self.installed.get(os.path.basename(path))):
            raise ChildFailed(f"cannot run {path}: No such file or directory")
        try:
            async with asyncio.timeout(seconds):
                return await main(arguments, stdin, variables)
        except TimeoutError:
            raise ChildFailed(f"{path} did not end within {seconds:g} s") from None
