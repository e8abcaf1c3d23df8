"""The plays of a batch's cases on both sides, as many of each as are asked for.

They are kept under .cache, so that a run after a fix plays only our side, and one after a change to the list
of differences plays nothing.
"""

import functools
import gzip
import hashlib
import multiprocessing
import os
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tests.support.machine import ROOT, require_program
from tests.support.parity import facts
from tests.support.parity.copies import Copier
from tests.support.parity.history import NODE
from tests.support.parity.play import play
from tests.support.parity.side import KUBELET, OURS

CACHE = ROOT / ".cache" / "parity"
_MOST_IN_A_LAB = 45
# Pods that only wait cost CPU too. With more of them at once, little is left for the steps.
_PLACES, _PLACES_OF_A_LAB = 115 * len(os.sched_getaffinity(0)), 10
_places, _queue = multiprocessing.Semaphore(_PLACES), multiprocessing.Lock()  # shared with forked jobs
# What decides how a batch is played and seen. Comparing is done afterwards, and may change freely.
_PLAYING = (
    *("play", "case_play", "happenings", "settle", "steering", "processes", "history", "pod_view", "copies"),
    *("side", "throttle", "inspect_node/*", "generate/stage"),
)


class Twin:
    def __init__(self, agent, batch, program=None, cache=None, sampled=True):
        self.agent, self.batch, self._how = agent, batch, (program, sampled)
        self._file = cache and cache / f"{_key([batch, sampled], agent)}.json.gz"
        self.seen = defaultdict(list)  # a case's name, or NODE -> what each play of it saw
        if self._file and self._file.exists():
            self.seen.update(msgspec.json.decode(gzip.decompress(self._file.read_bytes())))
        self._facts = defaultdict(list)

    def facts(self, name):
        read = facts.of_node if name == NODE else facts.of_case
        self._facts[name] += map(read, self.seen[name][len(self._facts[name]) :])
        return self._facts[name]

    def play_up_to(self, wanted):
        """`wanted` maps names to numbers of plays. A play of the Node is one of the whole batch."""
        while len(self.seen[NODE]) < wanted.get(NODE, 0):
            self._play(self.batch.cases, is_whole=True)
        cases = [case for case in self.batch.cases if case.name in wanted]
        due = [case for case in cases for _ in range(wanted[case.name] - len(self.seen[case.name]))]
        labs = -(-len(due) // _MOST_IN_A_LAB)
        for number in range(labs):
            self._play(due[number::labs])

    def _play(self, cases, is_whole=False):
        copier = Copier()
        copies = [copier.copy(case) for case in cases]
        with _room_for(len(cases)):
            seen = play(self.agent, msgspec.structs.replace(self.batch, cases=copies), *self._how)
        self.seen[NODE] += [seen[NODE]] * is_whole
        for case, copy in zip(cases, copies, strict=True):
            self.seen[case.name].append(copier.as_original(copy, seen[copy.name]))
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            draft = self._file.with_suffix(f".{os.getpid()}")
            draft.write_bytes(gzip.compress(msgspec.json.encode(self.seen), compresslevel=3))
            draft.rename(self._file)


class Twins:
    def __init__(self, batch, cache=CACHE, program=None, rival=OURS, sampled=True):
        self.batch = batch
        self.kubelet = Twin(KUBELET, batch, cache=cache, sampled=sampled)
        self.ours = Twin(rival, batch, program, cache if (rival, program) == (OURS, None) else None, sampled)

    def play_up_to(self, wanted):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda twin: twin.play_up_to(wanted), (self.kubelet, self.ours)))


@contextmanager
def _room_for(cases):
    places = range(min(cases + _PLACES_OF_A_LAB, _PLACES))
    with _queue:
        for _ in places:
            _places.acquire()
    try:
        yield
    finally:
        for _ in places:
            _places.release()


def _key(request, agent):
    return hashlib.sha256(msgspec.json.encode(request) + _circumstances() + _version(agent)).hexdigest()[:32]


@functools.cache
def _version(agent):
    if agent == KUBELET:
        return subprocess.run(
            [require_program("kubelet"), "--version"], capture_output=True, check=True
        ).stdout
    files = (path for path in (ROOT / "nodeagent").rglob("*.*") if path.suffix != ".pyc" and path.is_file())
    return b"".join(path.read_bytes() for path in sorted(files))


@functools.cache
def _circumstances():
    sources = sorted(path for name in _PLAYING for path in Path(__file__).parent.glob(f"{name}.py"))
    # The Node and the pods' cgroups show the machine, so its plays hold only until it boots again.
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    return b"".join([boot, *(path.read_bytes() for path in sources)])
