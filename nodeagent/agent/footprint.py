"""Keeps the daemon's memory small. Import nothing large here: this runs before the libraries load."""

import asyncio
import contextlib
import ctypes
import importlib
import os
from collections.abc import Callable
from typing import NoReturn

TRIM_SECONDS = 20
_M_ARENA_MAX = -8


def load_libraries_lightly() -> None:
    # One heap for all threads: each further one keeps its own free space.
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # aiohttp reads every public CA into a default TLS context, which we never use.
    chosen = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        del os.environ["SSL_CERT_FILE"]
        if chosen is not None:
            os.environ["SSL_CERT_FILE"] = chosen


async def return_free_memory(release: Callable[[], None]) -> NoReturn:
    """glibc keeps what a burst of work has freed, unless it is asked."""
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        release()
