"""Runs a short-lived program and takes its output."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from subprocess import PIPE

_SECONDS = 60


class ChildFailed(Exception):
    pass


async def output_of(command: Sequence[str], stdin: bytes, variables: Mapping[str, str]) -> bytes:
    """Its stderr goes where ours goes, and never into a message that others may read."""
    try:
        child = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, env={**os.environ, **variables}, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise ChildFailed(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}") from None
    try:
        async with asyncio.timeout(_SECONDS):
            output, _ = await child.communicate(stdin)
    except TimeoutError:
        raise ChildFailed(f"{command[0]} did not end within {_SECONDS} s") from None
    finally:
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            await child.wait()
    if child.returncode:
        raise ChildFailed(f"{command[0]} exited with status {child.returncode}")
    return output
