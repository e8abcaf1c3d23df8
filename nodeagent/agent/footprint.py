"""Keeps the daemon's memory small and quick. Import nothing large: this runs before the libraries load."""

import asyncio
import contextlib
import ctypes
import importlib
import mimetypes
import os
from collections.abc import Callable
from typing import NoReturn

import psutil

TRIM_SECONDS = 20
_M_ARENA_MAX = -8
_MADV_COLLAPSE = 25  # since Linux 6.1
_HUGE_PAGE = 2 << 20
_FULL = 0.9


def load_libraries_lightly() -> None:
    # One heap for all threads: each further one keeps its own free space.
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    mimetypes.knownfiles.clear()  # aiohttp would read the system's tables, and we never guess a file's type
    # aiohttp reads every public CA into a default TLS context, which we never use.
    chosen = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        del os.environ["SSL_CERT_FILE"]
        if chosen is not None:
            os.environ["SSL_CERT_FILE"] = chosen


def use_huge_pages() -> None:
    """Python's scattered reads then miss the TLB less. Only where memory is nearly full, lest it grow."""
    madvise = ctypes.CDLL(None).madvise
    try:
        areas = psutil.Process().memory_maps(grouped=False)
    except (AttributeError, OSError, ValueError, psutil.Error):  # not every kernel has smaps
        return
    for area in areas:
        start, end = (int(address, 16) for address in area.addr.split("-"))
        if area.anonymous >= max(_HUGE_PAGE, _FULL * area.size):
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)  # may well refuse


async def return_free_memory(release: Callable[[], None]) -> NoReturn:
    """glibc keeps what a burst of work has freed, unless it is asked."""
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        release()
