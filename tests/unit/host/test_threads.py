"""The pool for blocking work. How it deals with stuck paths is in test_path_guard.py."""

import asyncio
import threading

from nodeagent.host import threads


async def test_threads_that_a_stall_has_added_end_though_the_work_never_pauses(monkeypatch):
    monkeypatch.setattr(threads, "_STALL_SECONDS", 0.005)
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.2)
    pool, together = threads.Threads(), threading.Barrier(6)

    def stall():
        together.wait(30)
        return threading.current_thread()

    added = await asyncio.gather(*(pool.run(stall) for _ in range(6)))
    async with asyncio.timeout(5):
        while sum(each.is_alive() for each in added) > 2:
            await asyncio.gather(*(pool.run(threading.Event().wait, 0.001) for _ in range(6)))
