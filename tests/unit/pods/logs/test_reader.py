import asyncio
import gzip
import random

import pytest

from nodeagent.pods.logs import reader, records, rotated
from nodeagent.pods.logs.files import log_tail, remove_logs
from nodeagent.pods.logs.reader import LogReader, Query
from nodeagent.pods.logs.stream import stream_log
from tests.support.sim import simulated

FOLDER = "/var/log/pods/default_web_1/main"
LOG = f"{FOLDER}/1.log"
NOON = 1767268800  # 2026-01-01T12:00:00Z


def record(text, tag="F", time="2026-01-01T12:00:00.5Z"):
    return f"{time} stdout {tag} {text}\n".encode()


def pieces(files, **query):
    with LogReader(files, LOG, Query(**query)) as log:
        return list(iter(log.read, None))


def read(files, **query):
    return b"".join(pieces(files, **query)).decode()


def end_of(task):
    ended = asyncio.Event()
    task.add_done_callback(lambda _: ended.set())
    return ended


@simulated
async def test_parts_are_joined_and_a_time_starts_each_line(world):
    world.files.put(LOG, record("a", "P") + record("b") + record("", time="2026-01-01T14:00:01+02:00"))
    assert read(world.files) == "ab\n\n"
    assert read(world.files, timestamps=True) == (
        "2026-01-01T12:00:00.500000000Z ab\n2026-01-01T14:00:01.000000000+02:00 \n"
    )


@pytest.mark.parametrize(("since", "expected"), [(0.5, "a\nb\n"), (0.6, "b\n"), (1.1, "")])
@simulated
async def test_since_compares_instants_in_any_zone(world, since, expected):
    world.files.put(LOG, record("a") + record("b", time="2026-01-01T07:00:01-05:00"))
    assert read(world.files, since=NOON + since) == expected


@simulated
async def test_damage_costs_only_what_is_damaged(world, caplog):
    world.files.put(f"{LOG}.20260101-110000.gz", gzip.compress(record("a") * 3)[:-6])
    world.files.put(f"{LOG}.20260101-110001.gz", b"not an archive")
    world.files.put(f"{LOG}.20260101-110002", record("b") + b"2026-01-01T12:")
    world.files.put(LOG, b"\0" * 3 * reader.BLOCK + b"\n" + record("c") + b"\xff junk\n\n" + record("d"))
    assert read(world.files) == "a\na\na\nb\nc\nd\n"
    assert [caplog.text.count(f"{LOG}.20260101-11000{n}.gz") for n in (0, 1)] == [1, 1]


@simulated
async def test_a_huge_record_is_read_in_bounded_pieces(world):
    line = "x" * 8 * reader.BLOCK
    world.files.put(LOG, record("before") + record(line))
    assert read(world.files, tail_lines=1) == f"{line}\n"
    assert max(map(len, pieces(world.files))) <= 2 * reader.BLOCK


@simulated
async def test_a_read_ends_where_the_log_did_when_it_began(world):
    world.files.put(LOG, record("a"))
    with LogReader(world.files, LOG, Query()) as log:
        world.files.append(LOG, record("b"))
        assert list(iter(log.read, None)) == [b"a\n"]


@simulated
async def test_the_tail_for_a_termination_message_keeps_the_last_bytes(world):
    world.files.put(LOG, b"".join(record(f"line {number}") for number in range(5)))
    assert log_tail(world.files, LOG, 2, 100) == b"line 3\nline 4\n"
    assert log_tail(world.files, LOG, 2, 9) == b"3\nline 4\n"


@simulated
async def test_removal_takes_the_rotations_and_leaves_other_runs(world):
    for name in ("1.log", "1.log.20260101-110000.gz", "1.log.20260101-110001", "11.log", "2.log"):
        world.files.put(f"{FOLDER}/{name}", b"")
    remove_logs(world.files, LOG)
    remove_logs(world.files, "/absent/0.log")
    assert world.files.names(FOLDER) == ["11.log", "2.log"]


class Writer:
    """Writes lines in parts, and rotates at any point, a step at a time."""

    def __init__(self, files, seed, max_files=1000):
        self.files, self.chance, self.max_files = files, random.Random(seed), max_files
        self.open_path, self.text, self.records = LOG, "", 0
        files.put(LOG, b"")

    def write(self):
        self.records += 1
        text, tag = f"{self.records} F " + "é" * self.chance.randrange(90), self.chance.choice("FFP")
        self.files.append(self.open_path, record(text, tag, f"2026-01-01T12:00:00.{self.records:09}Z"))
        self.text += text + "\n" * (tag == "F")

    def step(self):
        roll = self.chance.random()
        if roll < 0.6:
            self.write()
        elif self.open_path == LOG:
            self.write()
            self.open_path = rotated.rotate(self.files, LOG, self.max_files, NOON)
        elif roll < 0.7:
            rotated.undo_rotation(self.files, LOG, self.open_path)
            self.open_path = LOG
        else:
            self.open_path = LOG
            self.files.put(LOG, b"")
            rotated.compress_older(self.files, LOG)


@pytest.mark.parametrize("seed", range(20))
@simulated
async def test_any_tail_of_any_rotated_log_is_its_last_lines(world, monkeypatch, seed):
    monkeypatch.setattr(reader, "BLOCK", 64 + seed * 10)
    writer = Writer(world.files, seed)
    for _ in range(30):
        writer.step()
    lines = writer.text.splitlines(keepends=True)
    assert read(world.files) == writer.text
    for count in (0, 1, 2, 5, len(lines), len(lines) + 1):
        assert read(world.files, tail_lines=count) == "".join(lines[max(len(lines) - count, 0) :])


@pytest.mark.parametrize("seed", range(20))
@simulated
async def test_a_follower_gets_every_line_once_whenever_rotation_happens(world, seed):
    writer = Writer(world.files, seed)

    async def write():
        for _ in range(60):
            writer.step()
            await asyncio.sleep(writer.chance.choice([0, 0.01, 0.3]))

    for _ in range(seed):
        writer.step()
    writing = world.start(write())
    with LogReader(world.files, LOG, Query(follow=True)) as log:
        texts = [text async for text in stream_log(world.host, log, end_of(writing))]
    assert b"".join(texts).decode() == writer.text


@simulated
async def test_a_follower_that_falls_behind_goes_on_with_the_files_that_are_kept(world):
    def write(number):
        world.files.put(LOG, record(number, time=f"2026-01-01T12:00:0{number}Z"))

    write(0)
    with LogReader(world.files, LOG, Query(follow=True)) as log:
        for number in range(1, 6):
            rotated.rotate(world.files, LOG, 3, NOON)
            write(number)
        texts = [text async for text in stream_log(world.host, log, end_of(world.start(asyncio.sleep(0))))]
    assert b"".join(texts) == b"0\n3\n4\n5\n"


@pytest.mark.parametrize("later_lines", [1, 9])
@pytest.mark.parametrize("loss", ["file", "folder", "replaced", "truncated"])
@simulated
async def test_a_follower_goes_on_when_the_live_file_is_lost(world, loss, later_lines):
    async def write():
        await asyncio.sleep(1)
        if loss in ("file", "folder"):
            world.files.remove(LOG if loss == "file" else FOLDER)
            await asyncio.sleep(1)
        else:
            (world.files.write if loss == "replaced" else world.files.overwrite)(LOG, b"")
        world.files.append(LOG, record("new", time="2026-01-01T12:00:01Z") * later_lines)
        await asyncio.sleep(1)
        world.files.append(LOG, record("last"))

    world.files.put(LOG, record("old") * 3)
    writing = world.start(write())
    with LogReader(world.files, LOG, Query(follow=True)) as log:
        texts = [text async for text in stream_log(world.host, log, end_of(writing))]
    assert b"".join(texts) == b"old\n" * 3 + b"new\n" * later_lines + b"last\n"


@simulated
async def test_a_tail_reads_only_the_end_of_a_long_log(world, monkeypatch):
    world.files.put(LOG, b"".join(record(number) for number in range(50_000)))
    scanned = []
    monkeypatch.setattr(reader, "tags", lambda block: scanned.append(len(block)) or records.tags(block))
    assert read(world.files, tail_lines=2) == "49998\n49999\n"
    assert len(scanned) == 1


@simulated
async def test_a_follower_of_a_tail_notices_a_log_that_is_truncated_and_has_grown_again(world, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK", 100)
    world.files.put(LOG, b"".join(record(number) for number in range(20)))
    with LogReader(world.files, LOG, Query(tail_lines=1, follow=True)) as log:
        assert b"".join(iter(log.read, None)) == b"19\n"
        world.files.append(LOG, record("more"))
        log.catch_up()
        assert b"".join(iter(log.read, None)) == b"more\n"
        world.files.overwrite(LOG, record("new", time="2026-01-01T13:00:00Z") * 30)
        log.catch_up()
        assert b"".join(iter(log.read, None)) == b"new\n" * 30
