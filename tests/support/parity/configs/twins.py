"""Plays a case on both agents at once. What the kubelet made of it is kept in .cache."""

import hashlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.support.machine import ROOT, require_program
from tests.support.parity.configs import layout, play, reviews
from tests.support.parity.side import KUBELET, OURS

CACHE = ROOT / ".cache" / "parity" / "configs"
_CAREFUL_WATCH = 2.0


def kubelet_says(*arguments):
    """For --help and --version, which start nothing."""
    return subprocess.run(
        [require_program("kubelet"), *arguments], capture_output=True, text=True, check=True
    ).stdout


@contextmanager
def twins(our_program=None, cache=CACHE):
    layout.given_files()  # once, before there are threads
    with ExitStack() as held, ThreadPoolExecutor(1) as beside:
        yield Twins(held, beside, our_program, cache)


class Twins:
    def __init__(self, held, beside, our_program, cache):
        self._held, self._beside, self._cache = held, beside, cache
        self.version = kubelet_says("--version").split()[-1].removeprefix("v")
        self._ours = held.enter_context(play.player(OURS, our_program))
        self._kubelet = None  # its lab starts with the first case that is not in the cache
        self.from_cache = 0
        # An answer also depends on the machine, and on how it was asked for.
        machine = [os.cpu_count(), psutil.virtual_memory().total, psutil.swap_memory().total]
        asking = [Path(module.__file__).read_text() for module in (layout, play, reviews)]
        self._circumstances = [machine, os.path.exists("/sys/fs/cgroup/cgroup.controllers"), asking]

    def play(self, case, carefully=False):
        """What the kubelet saw, and what nodeagent saw. `carefully` asks afresh and watches for longer."""
        watch = {"watch": _CAREFUL_WATCH} if carefully else {}
        digest = hashlib.sha256(json.dumps([case, self._circumstances]).encode()).hexdigest()
        entry = self._cache / self.version / f"{digest[:32]}.json"
        if entry.exists() and not carefully:
            self.from_cache += 1
            return json.loads(entry.read_text()), self._ours.play(case)
        self._kubelet = self._kubelet or self._held.enter_context(play.player(KUBELET))
        playing = self._beside.submit(self._kubelet.play, case, **watch)
        ours, theirs = self._ours.play(case, **watch), playing.result()
        if theirs["outcome"] != "hangs":  # which a crowded machine can cause
            entry.parent.mkdir(parents=True, exist_ok=True)
            draft = entry.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(theirs))
            draft.rename(entry)
        return theirs, ours
