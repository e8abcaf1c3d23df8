"""Plays one scenario under several configurations, with a process for each core."""

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import partial
from typing import cast

from nodeagent.config.settings import Settings
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.rules import Rules
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.outcome import ScenarioOutcome
from nodeagent.sim.scenario.play import play

_PROGRESS_SECONDS = 0.1

_shares: MutableSequence[float] = []  # in a worker: how far each play has come, in shared memory


def play_all(
    scenario: Scenario,
    plays: Sequence[tuple[Settings, Rules]],
    progress_bar: AbstractContextManager[Callable[[float], None]],
) -> list[ScenarioOutcome]:
    """The outcomes in the order of `plays`. The bar is told the share of the whole. Raises Refusal."""
    if len(plays) == 1:
        with progress_bar as progress:
            return [_play(scenario, *plays[0], progress)]
    shares = cast(MutableSequence[float], multiprocessing.RawArray("d", len(plays)))
    with _workers(min(len(plays), len(os.sched_getaffinity(0))), shares) as pool:
        # The workers fork here, before the bar has started its thread.
        futures = [pool.submit(_play, scenario, *each, partial(_note, n)) for n, each in enumerate(plays)]
        pending: set[Future[ScenarioOutcome]] = set(futures)
        with progress_bar as progress:
            while pending:
                done, pending = wait(pending, _PROGRESS_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                progress(sum(shares) / len(plays))
        return [future.result() for future in futures]


@contextlib.contextmanager
def _workers(count: int, shares: MutableSequence[float]) -> Iterator[ProcessPoolExecutor]:
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, initializer=_start_worker, initargs=(shares,)) as pool:
        try:
            yield pool
        except BrokenExecutor:
            raise Refusal(
                Problem("a process that ran the scenario was killed", "See whether memory ran out.")
            ) from None
        except BaseException:  # after Ctrl-C or a refusal, nobody waits for the other plays
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _start_worker(shares: MutableSequence[float]) -> None:
    global _shares
    _shares = shares
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _note(number: int, share: float) -> None:
    _shares[number] = share


def _play(
    scenario: Scenario, settings: Settings, rules: Rules, progress: Callable[[float], None]
) -> ScenarioOutcome:
    logging.disable(logging.WARNING)  # the journal is printed as the timeline, not as a log
    try:
        return play(scenario, settings, progress, rules)
    finally:
        logging.disable(logging.NOTSET)
