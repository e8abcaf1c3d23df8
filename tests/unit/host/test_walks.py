"""Trees that change, or cannot be read, while they are walked."""

import errno
import os
import stat

import pytest

from nodeagent.host import trees, walk

MIB = 1 << 20


def at_each_entry(monkeypatch, act):
    """Calls `act(name)` just before the walk looks at a name."""
    pin = walk.pin_unless_mount

    def pin_after_acting(name, directory):
        act(name)
        return pin(name, directory)

    monkeypatch.setattr(walk, "pin_unless_mount", pin_after_acting)


def fill(folder, count=1, size=MIB):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / f"data{number}").write_bytes(os.urandom(size))


@pytest.mark.parametrize("depth", [0, 40])
@pytest.mark.parametrize("moment", ["a", "b", "moving", "data0"])
@pytest.mark.parametrize(
    ("old", "new"), [("a/moving", "b/moved"), ("b/moving", "a/moved"), ("a/moving", "up")]
)
def test_a_folder_moved_during_the_walk_counts_once(tmp_path, monkeypatch, depth, moment, old, new):
    base = tmp_path.joinpath(*["deep"] * depth)
    fill(base / old, count=4, size=1 << 14)
    for name in "ab":
        (base / name).mkdir(exist_ok=True)
    before = trees.tree_usage(str(tmp_path))

    def move(name):
        if name == moment and (base / old).exists():
            (base / old).rename(base / new)

    at_each_entry(monkeypatch, move)
    assert trees.tree_usage(str(tmp_path)) == before
    assert (base / new).exists()


def test_small_files_that_are_moved_ahead_of_the_walk_count_once(tmp_path, monkeypatch):
    fill(tmp_path / "a", count=4, size=1 << 14)
    (tmp_path / "b").mkdir()
    before = trees.tree_usage(str(tmp_path))

    def gather(name):
        for file in list(tmp_path.glob("*/data*")) if name in ("a", "b") else ():
            file.rename(tmp_path / name / file.name)

    at_each_entry(monkeypatch, gather)
    assert trees.tree_usage(str(tmp_path)) == before


def test_a_folder_that_keeps_slipping_away_is_found_even_by_a_single_walk(tmp_path, monkeypatch):
    fill(tmp_path / "0")
    monkeypatch.setattr(trees, "_MOST_WALKS", 1)  # as with a very large tree
    monkeypatch.setattr(walk, "_CLOCK_TICK_NS", 10**11)

    def slip(name):
        if name in ("0", "1", "2"):
            (tmp_path / name).rename(tmp_path / str(int(name) + 1))

    at_each_entry(monkeypatch, slip)
    assert trees.tree_usage(str(tmp_path)).bytes // MIB == 1


def test_a_folder_removed_during_the_walk_takes_nothing_else_with_it(tmp_path, monkeypatch):
    fill(tmp_path / "stays", count=2)
    (tmp_path / "goes/inner").mkdir(parents=True)
    at_each_entry(monkeypatch, lambda name: name == "inner" and os.removedirs(tmp_path / "goes/inner"))
    usage = trees.tree_usage(str(tmp_path))
    assert (usage.bytes // MIB, usage.unread) == (2, "")


def test_an_unreadable_entry_is_named_and_all_others_are_counted_and_removed(tmp_path, monkeypatch):
    fill(tmp_path / "volume/part", count=3)

    def fail(name):
        if name == "data1":
            raise OSError(errno.EIO, "Input/output error")

    at_each_entry(monkeypatch, fail)
    bad = f"{tmp_path}/volume/part/data1"
    usage = trees.tree_usage(f"{tmp_path}/volume")
    assert (usage.bytes // MIB, usage.unread) == (2, f"{bad}: Input/output error")
    with pytest.raises(OSError) as caught:
        trees.remove_tree(f"{tmp_path}/volume")
    assert (caught.value.filename, os.listdir(tmp_path / "volume/part")) == (bad, ["data1"])


def test_a_walk_that_nobody_waits_for_stops(tmp_path, monkeypatch):
    fill(tmp_path / "volume/part", count=20, size=0)
    steps = iter(range(30))

    def progress():
        if next(steps, None) is None:
            raise OSError(errno.ECANCELED, "nobody waits")

    monkeypatch.setattr(walk, "progress", progress)
    descriptors = len(os.listdir("/proc/self/fd"))
    with pytest.raises(OSError, match="nobody waits"):
        trees.remove_tree(f"{tmp_path}/volume")
    assert 0 < len(os.listdir(tmp_path / "volume/part")) < 20
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_a_removal_lists_a_folder_that_has_just_changed_only_until_it_is_empty(tmp_path, monkeypatch):
    fill(tmp_path / "doomed", size=1)
    listings, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listings.append(folder) or scandir(folder))
    trees.remove_tree(str(tmp_path / "doomed"))
    assert len(listings) <= 2 and not os.listdir(tmp_path)


@pytest.mark.parametrize(("code", "is_given"), [(errno.EROFS, True), (errno.EIO, False)])
def test_the_top_is_given_to_the_group_unless_another_try_could_do_more(
    tmp_path, monkeypatch, code, is_given
):
    def chown(path, *owners, usual=os.chown):
        if os.path.isfile(path):
            raise OSError(code, os.strerror(code))
        usual(path, *owners)

    (tmp_path / "snapshot").touch()
    monkeypatch.setattr(os, "chown", chown)
    with pytest.raises(OSError, match="snapshot"):
        trees.give_to_group(str(tmp_path), os.getegid(), False)
    assert bool(tmp_path.stat().st_mode & stat.S_ISGID) == is_given
