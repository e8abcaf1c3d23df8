"""Closing the readers of containers' logs."""

import asyncio
from collections import Counter
from functools import partial
from types import SimpleNamespace

from nodeagent.host.linux import LinuxHost
from nodeagent.pods.logs.stream import OpenLogs


async def test_followers_who_leave_together_each_close_only_their_own_reader(tmp_path):
    logs, closed = OpenLogs(LinuxHost()), Counter()
    readers = [
        SimpleNamespace(path=f"{tmp_path}/0.log", close=partial(closed.update, [n])) for n in range(20)
    ]
    await asyncio.gather(*map(logs.close, readers))
    assert closed == Counter(range(20))
