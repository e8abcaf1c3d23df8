"""What the real and the simulated files must both do."""

import asyncio
import errno
import gzip
import os

import pytest

from nodeagent.host import files as linux_files
from nodeagent.host.linux import LinuxHost
from nodeagent.sim.clock import SimClock
from nodeagent.sim.host import SimHost


@pytest.fixture(params=["linux", "simulated"])
def host(request):
    return LinuxHost() if request.param == "linux" else SimHost(SimClock())


@pytest.fixture
def files(host):
    return host.files


@pytest.fixture
def top(files, tmp_path):
    files.make_directory(str(tmp_path))
    return str(tmp_path)


def test_write_replaces_and_an_open_file_keeps_the_old_content(files, top):
    files.write(f"{top}/a", b"old")
    with files.open(f"{top}/a") as held:
        files.write(f"{top}/a", b"newer", 0o666, durable=True)
        assert held.read() == b"old"
    info = files.info(f"{top}/a")
    assert (info.kind, info.size, info.mode) == ("file", 5, 0o666)
    assert (files.read(f"{top}/a"), files.read(f"{top}/a", 3)) == (b"newer", b"new")
    assert files.names(top) == ["a"]


def test_no_link_leads_out_of_the_folder_that_a_file_is_opened_inside(files, top):
    root = f"{top}/root"
    files.make_directory(f"{root}/folder")
    files.write(f"{top}/file", b"outside")
    files.write(f"{root}/file", b"inside")
    for name, target in (("up", "../../file"), ("absolute", "/file"), ("out", top), ("loop", "loop")):
        files.link(target, f"{root}/folder/{name}")
    for path in ("file", "/file", "../file", "folder/up", "folder/absolute"):
        with files.open_inside(root, path) as file:
            assert file.read() == b"inside"
    for path, code in (("folder/out/file", errno.ENOENT), ("folder/loop", errno.ELOOP), ("", errno.EISDIR)):
        with pytest.raises(OSError) as caught:
            files.open_inside(root, path)
        assert caught.value.errno == code


def test_overwrite_keeps_the_inode_and_follows_no_link(files, top):
    files.overwrite(f"{top}/hosts", b"a long first text")
    inode = files.info(f"{top}/hosts").inode
    files.overwrite(f"{top}/hosts", b"short")
    files.link("hosts", f"{top}/link")
    with pytest.raises(OSError):
        files.overwrite(f"{top}/link", b"through")
    assert (files.read(f"{top}/link"), files.info(f"{top}/hosts").inode) == (b"short", inode)


def test_an_open_file_shows_growth_and_outlives_its_name(files, top):
    files.write(f"{top}/log", b"one\n")
    with files.open(f"{top}/log") as held:
        assert held.read() == b"one\n"
        files.overwrite(f"{top}/log", b"one\ntwo\n")
        files.rename(f"{top}/log", f"{top}/log.1")
        files.remove(f"{top}/log.1")
        assert held.read() == b"two\n"
        assert held.seek(-2, os.SEEK_END) == 6


def test_absence_and_wrong_kinds_raise_the_usual_errors(files, top):
    files.write(f"{top}/file", b"")
    files.make_directory(f"{top}/folder")
    files.link("loop", f"{top}/loop")
    assert files.info(f"{top}/none") is files.info(f"{top}/file/below") is None
    for error, call, *arguments in (
        (FileNotFoundError, files.read, f"{top}/none"),
        (FileNotFoundError, files.names, f"{top}/none"),
        (FileNotFoundError, files.disk, f"{top}/none"),
        (FileNotFoundError, files.tree_usage, f"{top}/none"),
        (FileNotFoundError, files.write, f"{top}/none/a", b""),
        (IsADirectoryError, files.read, f"{top}/folder"),
        (IsADirectoryError, files.write, f"{top}/folder", b""),
        (NotADirectoryError, files.names, f"{top}/file"),
        (FileExistsError, files.make_directory, f"{top}/file"),
        (OSError, files.info, f"{top}/loop"),
    ):
        with pytest.raises(error):
            call(*arguments)
    assert files.names(top) == ["file", "folder", "loop"]


def test_a_new_directory_gets_exactly_its_mode_and_an_old_one_keeps_its_own(files, top):
    files.make_directory(f"{top}/a/b", 0o777)
    files.make_directory(f"{top}/a/b", 0o700)
    assert [files.info(f"{top}/{name}").mode for name in ("a", "a/b")] == [0o755, 0o777]


def test_a_link_is_replaced_and_not_followed(files, top):
    files.make_directory(f"{top}/first")
    files.link("first", f"{top}/data")
    files.link("second", f"{top}/data")
    assert files.link_target(f"{top}/data") == "second"
    assert files.without_links(f"{top}/first/../data") == f"{files.without_links(top)}/second"
    assert (files.info(f"{top}/data"), files.info(f"{top}/data", follow=False).kind) == (None, "link")
    assert files.names(f"{top}/first") == []


def test_removal_follows_no_link(files, top):
    for directory in ("keep", "pod/a/b"):
        files.make_directory(f"{top}/{directory}")
        files.write(f"{top}/{directory}/file", b"x")
    for link in ("pod/a/out", "direct"):
        files.link(f"{top}/keep", f"{top}/{link}")
    assert files.tree_usage(f"{top}/pod").inodes == 5
    for path in ("pod", "pod", "direct", "none/below"):
        files.remove(f"{top}/{path}")
    assert (files.names(top), files.names(f"{top}/keep")) == (["keep"], ["file"])


def test_compress_writes_gzip_with_the_mode_of_its_source(files, top):
    files.write(f"{top}/log", b"line\n" * 1000, 0o640)
    files.compress(f"{top}/log", f"{top}/log.gz")
    assert gzip.decompress(files.read(f"{top}/log.gz")) == b"line\n" * 1000
    assert (files.names(top), files.info(f"{top}/log.gz").mode) == (["log", "log.gz"], 0o640)


@pytest.mark.parametrize(("read_only", "modes"), [(False, [0o2770, 0o660]), (True, [0o2750, 0o640])])
def test_a_group_gets_the_tree_but_not_what_links_lead_to(files, top, read_only, modes):
    files.make_directory(f"{top}/volume", 0o700)
    files.write(f"{top}/volume/file", b"", 0o600)
    files.write(f"{top}/secret", b"", 0o600)
    files.link("../secret", f"{top}/volume/link")
    files.give_to_group(f"{top}/volume", os.getegid(), read_only)
    assert [files.info(f"{top}/{name}").mode for name in ("volume", "volume/file")] == modes
    assert files.info(f"{top}/secret").mode == 0o600


def test_a_lock_has_one_holder_at_a_time(host, top):
    with host.lock(f"{top}/new/lock"), pytest.raises(BlockingIOError), host.lock(f"{top}/new/lock"):
        pass
    with host.lock(f"{top}/new/lock"):
        assert host.files.info(f"{top}/new")


@pytest.fixture
async def watching(files):
    """Starts a watch whose rescan never comes; returns a call that waits until it has seen a state."""
    tasks = []

    def start(path, look):
        states = asyncio.Queue()
        tasks.append(asyncio.create_task(files.watch(path, lambda: states.put_nowait(look()), 3600)))

        async def sees(state):
            async with asyncio.timeout(10):
                while await states.get() != state:
                    pass

        return sees

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_a_watch_follows_a_directory_that_is_missing_then_replaced(files, top, watching):
    path = f"{top}/etc/manifests"
    sees = watching(path, lambda: files.info(path) and files.names(path))
    await sees(None)
    files.make_directory(path)
    await sees([])
    files.write(f"{path}/a", b"")
    await sees(["a"])
    files.rename(path, f"{top}/old")
    files.make_directory(path)
    await sees([])
    files.link("a", f"{path}/b")
    await sees(["b"])
    files.remove(f"{top}/etc")
    await sees(None)


@pytest.mark.parametrize("name", ["pod.yaml", "link"])
async def test_a_watch_follows_a_single_file(files, top, watching, name):
    files.link("pod.yaml", f"{top}/link")
    sees = watching(f"{top}/{name}", lambda: files.info(f"{top}/{name}") and files.read(f"{top}/{name}"))
    await sees(None)
    for change, content in ((files.write, b"1"), (files.write, b"2"), (files.overwrite, b"3")):
        change(f"{top}/pod.yaml", content)
        await sees(content)


async def test_waiting_for_size_returns_only_the_files_at_their_limit(files, top):
    limits = {f"{top}/{name}": 10 for name in ("small", "large", "absent")}
    files.write(f"{top}/small", b"x" * 9)
    waiting = asyncio.create_task(files.wait_for_size(lambda: limits, 0.02))
    assert not (await asyncio.wait([waiting], timeout=0.03))[0]
    files.write(f"{top}/large", b"x" * 10)
    assert await asyncio.wait_for(waiting, 10) == [f"{top}/large"]


@pytest.mark.parametrize("is_replaced", [False, True])
async def test_waiting_for_size_notices_a_file_that_has_gone(files, top, is_replaced):
    for name in ("kept", "lost", "new"):
        files.write(f"{top}/{name}", b"")
    inodes = {path: files.info(path).inode for path in (f"{top}/kept", f"{top}/lost")}
    waiting = asyncio.create_task(files.wait_for_size(lambda: dict.fromkeys(inodes, 10), 0.01, inodes))
    files.rename(f"{top}/new", f"{top}/lost") if is_replaced else files.remove(f"{top}/lost")
    assert await asyncio.wait_for(waiting, 10) == [f"{top}/lost"]


async def test_waiting_for_an_append_ends_with_the_next_write_or_an_earlier_one(files, top):
    files.make_directory(f"{top}/logs")
    files.write(path := f"{top}/logs/0.log", b"")
    seen = files.info(path)
    waiting = [asyncio.create_task(files.wait_for_append(path, seen, 3600)) for _ in range(2)]
    assert not await files.wait_for_append(path, seen, 0.03)
    files.write(f"{top}/elsewhere", b"x")
    assert not (await asyncio.wait(waiting, timeout=0.03))[0]
    files.overwrite(path, b"x")
    assert await asyncio.wait_for(asyncio.gather(*waiting), 10) == [True, True]
    assert await asyncio.wait_for(files.wait_for_append(path, seen, 3600), 10)


@pytest.mark.parametrize("watched", ["pods", "pods/a"])
async def test_a_watch_tells_of_names_that_come_and_go_in_order(files, top, watched):
    files.make_directory(f"{top}/pods")
    files.write(f"{top}/pods/a", b"")
    armed, moves = asyncio.Event(), asyncio.Queue()
    watch = asyncio.create_task(files.watch(f"{top}/{watched}", armed.set, 3600, moves.put_nowait))
    await armed.wait()
    files.rename(f"{top}/pods/a", f"{top}/away")
    files.rename(f"{top}/away", f"{top}/pods/a")
    files.rename(f"{top}/pods/a", f"{top}/pods/b")
    files.remove(f"{top}/pods/b")
    files.overwrite(f"{top}/pods/c", b"")
    heard = [await asyncio.wait_for(moves.get(), 10) for _ in range(6)]
    watch.cancel()
    assert [f"{'-+'[move.arrived]}{move.name}" for move in heard] == ["-a", "+a", "-a", "+b", "-b", "+c"]
    assert heard[1].rename != heard[2].rename == heard[3].rename != heard[4].rename == heard[5].rename == 0


async def test_a_watch_can_name_the_entry_that_changed(files, top):
    files.make_directory(f"{top}/pods")
    files.write(f"{top}/pods/a", b"")
    heard = asyncio.Queue()
    watch = asyncio.create_task(
        files.watch(f"{top}/pods", lambda: heard.put_nowait("any"), 3600, entry_changed=heard.put_nowait)
    )

    async def hears(wanted, among=()):
        while (name := await asyncio.wait_for(heard.get(), 10)) != wanted:
            assert name in among

    await hears("any")
    files.overwrite(f"{top}/pods/a", b"new")
    await hears("a")
    files.rename(f"{top}/pods/a", f"{top}/pods/b")
    await hears("b", among=["a"])
    files.rename(f"{top}/pods", f"{top}/away")
    await hears("any", among=["b"])
    watch.cancel()


async def test_waiting_for_a_disk_asks_again_until_the_condition_holds(files, top, monkeypatch):
    monkeypatch.setattr(linux_files, "DISK_POLL_SECONDS", 0.01)
    waiting = asyncio.create_task(files.wait_for_disk(top, lambda disk: bool(files.names(top))))
    assert not (await asyncio.wait([waiting], timeout=0.03))[0]
    files.write(f"{top}/a", b"")
    disk = await asyncio.wait_for(waiting, 10)
    assert 0 < disk.available <= disk.capacity - disk.used
    assert os.path.realpath(top).startswith(disk.mountpoint)


def test_remove_entry_removes_no_tree_and_follows_no_link(files, top):
    files.make_directory(f"{top}/full")
    files.write(f"{top}/full/data", b"kept")
    files.link("full", f"{top}/link")
    with pytest.raises(OSError) as caught:
        files.remove_entry(f"{top}/full")
    files.remove_entry(f"{top}/link")
    assert (caught.value.errno, files.read(f"{top}/full/data")) == (errno.ENOTEMPTY, b"kept")
    for name in ("full/data", "full", "full"):
        files.remove_entry(f"{top}/{name}")
    assert files.names(top) == []
