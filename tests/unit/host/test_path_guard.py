"""Real threads. A call that waits on an event stands in for one that is stuck in the kernel."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from nodeagent.host import path_guard, threads
from nodeagent.host.path_guard import PathGuard, RemoteMounts, progress, share_on_the_way_to
from nodeagent.host.seam import PathHung
from nodeagent.host.threads import Threads

DEADLINE = 0.1


class Share:
    def __init__(self):
        self.entered, self._back = 0, threading.Event()

    def touch(self):
        self.entered += 1
        self._back.wait()

    def recover(self):
        self._back.set()


@pytest.fixture
def share():
    share = Share()
    yield share
    share.recover()


@pytest.fixture
def clock(monkeypatch):
    """Only what a test adds to it counts as silence, however slow the machine is."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(path_guard, "time", clock := Clock())
    return clock


@pytest.fixture
def guard(clock):
    return PathGuard(Threads(), DEADLINE)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def give_up(guard, clock, share, paths, entered):
    calls = asyncio.gather(*(guard.run(path, share.touch) for path in paths), return_exceptions=True)
    await until(lambda: share.entered >= entered)
    clock.now += 1
    assert [(type(error), error.filename) for error in await calls] == [(PathHung, path) for path in paths]


async def test_results_and_errors_pass_through(guard):
    assert await guard.run("/a", lambda: 7) == 7
    with pytest.raises(FileNotFoundError):
        await guard.run("/a", lambda: open("/no/such/file").close())
    assert guard.hung() == []


async def test_a_hung_path_costs_one_thread_and_is_named_until_it_answers(guard, clock, share):
    await give_up(guard, clock, share, ["/share/data"] * 100, entered=1)
    assert share.entered == 1
    assert [(hung.path, hung.seconds) for hung in guard.hung()] == [("/share/data", 1)]
    assert await guard.run("/elsewhere", lambda: "fine") == "fine"
    share.recover()
    await until(lambda: not guard.hung())
    assert await guard.run("/share/data", lambda: "back") == "back"


async def test_many_paths_on_one_share_cost_a_few_threads(guard, clock, share, monkeypatch):
    monkeypatch.setattr(RemoteMounts, "mount_points", lambda _: {"/share": 7})
    monkeypatch.setattr(path_guard, "share_on_the_way_to", lambda path, _: "/share" * ("share" in path))
    await give_up(guard, clock, share, [f"/share/pod{n}" for n in range(4)], entered=4)
    for n in range(4, 100):
        with pytest.raises(PathHung):
            await guard.run(f"/share/pod{n}", share.touch)
    assert share.entered == 4
    assert await guard.run("/local", lambda: "fine") == "fine"


async def test_a_long_walk_that_moves_has_no_deadline(guard, clock):
    def walk():
        for _ in range(5):
            clock.now += DEADLINE * 0.6
            progress()
            threading.Event().wait(DEADLINE / 2)  # lets the guard look meanwhile
        return "done"

    assert await guard.run("/big", walk) == "done"


async def test_work_that_was_given_up_stops_when_it_wakes(guard, clock, share):
    removed = []

    def remove():
        share.touch()
        progress()
        removed.append("the next file")

    call = asyncio.ensure_future(guard.run("/share", remove))
    await until(lambda: share.entered)
    clock.now += 1
    with pytest.raises(PathHung):
        await call
    share.recover()
    await until(lambda: not guard.hung())
    assert removed == []


async def test_a_call_waits_for_the_end_of_one_that_was_cancelled(guard, share):
    first = asyncio.ensure_future(guard.run("/a", share.touch))
    await until(lambda: share.entered)
    first.cancel()
    second = asyncio.ensure_future(guard.run("/a", share._back.is_set))
    await guard.run("/b", int)
    share.recover()
    assert await second is True


def test_the_share_is_found_through_links_without_being_touched(tmp_path):
    nfs = f"{tmp_path}/mnt/nfs"  # it does not exist, as if it could not be asked
    (tmp_path / "mnt").mkdir()
    (tmp_path / "relative").symlink_to("mnt/../mnt/nfs/a")
    (tmp_path / "absolute").symlink_to(tmp_path / "relative")
    (tmp_path / "loop").symlink_to("loop")
    for path in ("mnt/nfs", "mnt/nfs/a/b", "relative/b", "absolute/b"):
        assert share_on_the_way_to(f"{tmp_path}/{path}", {nfs}) == nfs
    for path in ("mnt", "mnt/nfs2", "loop/a"):
        assert share_on_the_way_to(f"{tmp_path}/{path}", {nfs}) == ""


def test_shares_below_an_automounter_are_told_apart():
    shares = {"/net", "/net/a", "/net/b"}
    found = [share_on_the_way_to(path, shares) for path in ("/net/a/x", "/net/b", "/net/ab")]
    assert found == ["/net/a", "/net/b", "/net"]


@pytest.mark.parametrize("afterwards", [{}, {"/share": 8}])
async def test_calls_stuck_in_a_share_that_was_unmounted_hold_up_nothing(
    guard, clock, share, monkeypatch, afterwards
):
    monkeypatch.setattr(RemoteMounts, "mount_points", lambda _: {"/share": 7})
    await give_up(guard, clock, share, [f"/share/pod{n}" for n in range(4)], entered=4)
    monkeypatch.setattr(RemoteMounts, "mount_points", lambda _: afterwards)
    assert await guard.run("/share/pod0", lambda: "fine") == "fine"
    assert guard.hung() == []


async def test_a_node_out_of_pids_is_named_once_and_the_work_is_done_later(monkeypatch, caplog):
    refusals, start = [RuntimeError("can't start new thread")] * 3, threading.Thread.start

    def start_unless_refused(thread):
        if refusals:
            raise refusals.pop()
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_unless_refused)
    assert await Threads().run(lambda: 7) == 7
    assert caplog.text.count("out of PIDs") == 1


async def test_work_that_is_cancelled_before_it_begins_is_dropped(share, monkeypatch):
    monkeypatch.setattr(threads, "MOST_THREADS", 2)
    pool, done = Threads(), []
    stuck = [asyncio.create_task(pool.run(share.touch)) for _ in range(2)]
    waiting = asyncio.create_task(pool.run(done.append, "dropped"))
    await until(lambda: share.entered == 2)
    waiting.cancel()
    share.recover()
    await asyncio.gather(*stuck, pool.run(done.append, "later"))
    assert done == ["later"]


@pytest.mark.parametrize(("error", "raised"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
async def test_what_the_work_raises_reaches_the_caller(guard, error, raised):
    def fail():
        raise error

    for call in (Threads().run(fail), guard.run("/a", fail)):
        with pytest.raises(raised):
            await call


async def test_a_call_is_given_up_in_time_after_earlier_ones_have_ended(guard, clock, share):
    assert await guard.run("/quick", lambda: 1) == 1
    await give_up(guard, clock, share, ["/stuck"], entered=1)
    assert [each.path for each in guard.hung()] == ["/stuck"]


async def test_a_mount_table_that_keeps_changing_is_read_at_a_limited_rate(monkeypatch):
    reads = []
    monkeypatch.setattr(path_guard, "mounts_of_types", lambda types: reads.append(types) or [])
    monkeypatch.setattr(path_guard, "_READS_A_SECOND", 1e-6)
    mounts = RemoteMounts()
    mounts._changes = SimpleNamespace(poll=lambda _: ["changed"])
    for _ in range(100):
        mounts.mount_points()
    assert len(reads) == path_guard._READS_AT_ONCE


@pytest.mark.parametrize("folder", ["real", "link"])
async def test_a_call_stuck_in_a_share_too_new_to_be_known_is_released_by_its_unmounting(
    clock, share, monkeypatch, tmp_path, folder
):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    table, path = [], f"{tmp_path}/{folder}/share/pod"
    monkeypatch.setattr(path_guard, "mounts_of_types", lambda _: table)
    guard = PathGuard(Threads(), DEADLINE)
    guard._shares._changes = SimpleNamespace(poll=lambda _: ["changed"])
    guard._shares._reads = SimpleNamespace(try_take=lambda: not table)
    table.append(SimpleNamespace(point=f"{tmp_path}/real/share", id=7, filesystem="nfs"))
    await give_up(guard, clock, share, [path], entered=1)
    table.clear()
    await until(lambda: not guard.hung())
    assert await guard.run(path, lambda: "fine") == "fine"
