"""What only the real host has to cope with, short of what needs root."""

import asyncio
import os
import socket
import subprocess
import threading

import pytest

from nodeagent.host import systemd_notify
from nodeagent.host.linux import LinuxHost
from nodeagent.host.paths import outermost
from nodeagent.host.watch import GrowthPoller

MIB = 1 << 20


@pytest.fixture
def host():
    return LinuxHost()


def test_a_tree_deeper_than_any_path_or_stack_is_measured_and_removed(host, tmp_path):
    current = os.open(tmp_path, os.O_RDONLY)
    for _ in range(1500):
        os.mkdir("deep", dir_fd=current)
        below = os.open("deep", os.O_RDONLY, dir_fd=current)
        os.close(current)
        current = below
    os.close(current)
    descriptors = len(os.listdir("/proc/self/fd"))
    assert host.files.tree_usage(f"{tmp_path}/deep").inodes == 1500
    host.files.remove(f"{tmp_path}/deep")
    assert os.listdir(tmp_path) == []
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_a_trailing_slash_or_dot_does_not_lead_removal_through_a_link(host, tmp_path):
    (tmp_path / "keep/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("keep")
    for ending in (".", "inner/.."):
        with pytest.raises(OSError, match="does not end in a name"):
            host.files.remove(f"{tmp_path}/link/{ending}")
    host.files.remove(f"{tmp_path}/link/")
    assert (os.listdir(tmp_path), os.listdir(tmp_path / "keep")) == (["keep"], ["inner"])


def test_usage_counts_blocks_and_a_hard_link_once(host, tmp_path):
    (tmp_path / "data").write_bytes(os.urandom(MIB))
    os.link(tmp_path / "data", tmp_path / "again")
    with open(tmp_path / "sparse", "wb") as sparse:
        sparse.truncate(100 * MIB)
    usage = host.files.tree_usage(str(tmp_path))
    assert (usage.bytes // MIB, usage.inodes) == (1, 3)


def test_reading_a_pipe_or_device_is_an_error_not_a_wait(host, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (f"{tmp_path}/pipe", "/dev/zero"):
        with pytest.raises(OSError, match="Not a regular file"):
            host.files.read(path)


async def test_a_watch_keeps_quiet_until_the_writer_closes_the_file(host, tmp_path):
    calls = asyncio.Queue()
    watch = asyncio.create_task(host.files.watch(str(tmp_path), lambda: calls.put_nowait(None), 3600))
    await calls.get()
    with open(tmp_path / "pod.yaml", "wb", buffering=0) as file:
        file.write(b"half")
        os.fchmod(file.fileno(), 0o600)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(calls.get(), 0.1)
    await asyncio.wait_for(calls.get(), 10)
    watch.cancel()


async def test_a_watch_names_a_file_that_is_renamed_by_link_and_unlink(host, tmp_path):
    (tmp_path / "old").touch()
    heard = asyncio.Queue()
    watch = asyncio.create_task(
        host.files.watch(str(tmp_path), lambda: heard.put_nowait("any"), 3600, entry_changed=heard.put_nowait)
    )
    await heard.get()
    os.link(tmp_path / "old", tmp_path / "new")
    os.unlink(tmp_path / "old")
    async with asyncio.timeout(10):
        assert {await heard.get(), await heard.get()} == {"old", "new"}
    watch.cancel()


async def test_a_watch_rescans_when_nothing_is_reported(host, tmp_path):
    calls = asyncio.Queue()
    watch = asyncio.create_task(host.files.watch(f"{tmp_path}/none", lambda: calls.put_nowait(None), 0.01))
    for _ in range(3):
        await asyncio.wait_for(calls.get(), 10)
    assert not watch.done()
    watch.cancel()


def test_a_fast_writer_is_caught_near_its_limit_and_quiet_files_are_rarely_looked_at():
    growth, now, size, peaks = GrowthPoller(), 0.0, 0, []
    while now < 10:
        pause = growth.pause({"fast": size}, {"fast": MIB}, now, slowest=10)
        if size >= MIB:
            peaks.append(size)
            size, pause = 0, 0.005
        now, size = now + pause, size + int(pause * 6e6)
    assert peaks[0] < 2 * MIB
    assert max(peaks[1:]) < 1.15 * MIB
    assert min(growth.pause({"quiet": 5}, {"quiet": 10 * MIB}, now + n, slowest=10) for n in range(3)) > 1


async def test_stuck_calls_do_not_hold_up_the_others(host):
    release = threading.Event()
    stuck = [asyncio.create_task(host.offload(release.wait, 30)) for _ in range(4)]
    await asyncio.sleep(0)
    assert await asyncio.wait_for(host.offload(int, "ff", base=16), 10) == 255
    release.set()
    assert await asyncio.gather(*stuck) == [True] * 4
    with pytest.raises(ZeroDivisionError):
        await host.offload(divmod, 1, 0)


async def test_an_exit_is_told_once_unless_cancelled_and_also_when_it_is_past(host):
    told = asyncio.Queue()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        host.machine.on_exit(child.pid, lambda: told.put_nowait("cancelled"))()
        cancel = host.machine.on_exit(child.pid, lambda: told.put_nowait("live"))
    assert await asyncio.wait_for(told.get(), 10) == "live"
    cancel()
    host.machine.on_exit(child.pid, lambda: told.put_nowait("past"))
    assert await asyncio.wait_for(told.get(), 10) == "past"


def test_outermost_is_not_misled_by_names_that_sort_between():
    assert outermost(["/a/b", "/a-x", "/a", "/ab"]) == ["/a", "/a-x", "/ab"]


@pytest.mark.parametrize("abstract", [False, True])
def test_notify_reaches_the_socket_that_systemd_names(tmp_path, monkeypatch, abstract):
    monkeypatch.chdir(tmp_path)
    name = f"@nodeagent-test-{os.getpid()}" if abstract else "/proc/self/cwd/notify"
    monkeypatch.setenv("NOTIFY_SOCKET", name)
    systemd_notify.notify("nobody listens yet")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as manager:
        manager.bind(name.replace("@", "\0"))
        systemd_notify.notify("READY=1")
        assert manager.recv(100) == b"READY=1"


@pytest.mark.parametrize(
    ("microseconds", "ours", "interval"),
    [("60000000", True, 30), ("60000000", False, None), ("0", True, None), ("soon", True, None)],
)
def test_the_watchdog_is_fed_at_half_its_period(monkeypatch, microseconds, ours, interval):
    monkeypatch.setenv("WATCHDOG_USEC", microseconds)
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid() + (not ours)))
    assert systemd_notify.watchdog_interval() == interval
