"""The seam for short-lived child processes, and the real ones."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import AsyncGenerator, Mapping, Sequence
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Protocol

CHILD_SECONDS = 60
MAX_PLUGIN_OUTPUT = 1 << 20
_SECONDS_TO_FINISH = 5
_PIECE = 64 << 10


class ChildFailed(Exception):
    def __init__(self, message: str, status: int | None = None, stderr: str = "") -> None:
        """`status` is None unless the child has ended by itself."""
        super().__init__(message)
        self.status, self.stderr = status, stderr


class ChildProcesses(Protocol):
    """Each call gives the child's output within `seconds` or else CHILD_SECONDS, or raises ChildFailed."""

    async def run_program(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
        """A user's. Its stderr goes where ours goes, and never into a message that others may read."""

    async def run_plugin(self, command: Sequence[str], variables: Mapping[str, str], request: bytes) -> bytes:
        """A user's that handles secrets. Its stderr is thrown away, and it may print MAX_PLUGIN_OUTPUT."""

    async def run_tool(self, command: Sequence[str], seconds: float | None = None) -> bytes:
        """One of the system's, such as mount. A failure quotes the last line of its stderr."""

    async def run_script(self, path: str, *arguments: str, stdin: bytes = b"") -> bytes:
        """One of our own, in Python. A failure quotes the last line of its stderr."""

    def stream_tool(self, command: Sequence[str]) -> AsyncGenerator[bytes, None]:
        """A tool's stdout and stderr as they come. It fails only if it cannot start.

        The deadline is the caller's: closing this kills the child.
        """


class Subprocesses:
    async def run_program(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
        return await _output_of(command, b"", variables, stderr=None)

    async def run_plugin(self, command: Sequence[str], variables: Mapping[str, str], request: bytes) -> bytes:
        return await _output_of(command, request, variables, stderr=DEVNULL, limit=MAX_PLUGIN_OUTPUT)

    async def run_tool(self, command: Sequence[str], seconds: float | None = None) -> bytes:
        return await _output_of(command, b"", {}, stderr=PIPE, seconds=seconds)

    async def run_script(self, path: str, *arguments: str, stdin: bytes = b"") -> bytes:
        # -P: the working directory must not supply code to a process that runs as root.
        command = (sys.executable, "-P", path, *arguments)
        running = asyncio.create_task(_output_of(command, stdin, {}, stderr=PIPE))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:  # it is brief, and a kill could leave its files half written
            with contextlib.suppress(TimeoutError, ChildFailed):
                await asyncio.wait_for(running, _SECONDS_TO_FINISH)
            raise

    async def stream_tool(self, command: Sequence[str]) -> AsyncGenerator[bytes, None]:
        child = await _start(command, {}, STDOUT)
        assert child.stdin and child.stdout
        child.stdin.close()
        try:
            while piece := await child.stdout.read(_PIECE):
                yield piece
            await child.wait()
        except BaseException:
            await _kill_and_drain(child)
            await child.wait()
            raise


async def _start(
    command: Sequence[str], variables: Mapping[str, str], stderr: int | None
) -> asyncio.subprocess.Process:
    try:
        return await asyncio.create_subprocess_exec(
            *command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=stderr,
            env={**os.environ, **variables},
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise ChildFailed(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}") from None


async def _output_of(
    command: Sequence[str],
    stdin: bytes,
    variables: Mapping[str, str],
    stderr: int | None,
    limit: int = 0,
    seconds: float | None = None,
) -> bytes:
    seconds = seconds or CHILD_SECONDS
    child = await _start(command, variables, stderr)
    try:
        async with asyncio.timeout(seconds):
            output, complaint = await (_talk(child, stdin, limit) if limit else child.communicate(stdin))
    except TimeoutError:
        raise ChildFailed(f"{command[0]} did not end within {seconds:g} s") from None
    finally:
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            await child.wait()
    if child.returncode:
        said = (complaint or b"").decode(errors="replace").strip()
        message = said.rpartition("\n")[2] or f"{command[0]} exited with status {child.returncode}"
        raise ChildFailed(message, child.returncode if child.returncode > 0 else None, said)
    return output


async def _talk(child: asyncio.subprocess.Process, stdin: bytes, limit: int) -> tuple[bytes, None]:
    """As `communicate`, which keeps all that a child prints, however much."""
    assert child.stdin and child.stdout
    child.stdin.write(stdin)
    child.stdin.close()
    try:
        await child.stdout.readexactly(limit + 1)
    except asyncio.IncompleteReadError as ended:
        await child.wait()
        return ended.partial, None
    await _kill_and_drain(child)
    raise ChildFailed(f"it printed more than {limit >> 20} MiB")


async def _kill_and_drain(child: asyncio.subprocess.Process) -> None:
    assert child.stdout
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    while await child.stdout.read(_PIECE):  # asyncio tells of its end only once the pipe is empty
        pass
