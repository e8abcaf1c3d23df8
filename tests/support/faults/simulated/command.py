"""scripts/faults --simulated"""

import argparse
import gc
import multiprocessing
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.faults.simulated.faults import FIRED_KINDS
from tests.support.faults.simulated.life import live
from tests.support.faults.simulated.planted import BUGS, hunt

_ENOUGH_FOR_EVERY_KIND = 200  # seeds


def main(arguments):
    parser = argparse.ArgumentParser(
        "scripts/faults --simulated", description="Runs whole agents on virtual time, one for each seed."
    )
    parser.add_argument("--seeds", type=int, default=200, metavar="N", help="how many (default: 200)")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="where to begin (default: 0)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes (default: one a core)")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run this one, and print its trace")
    parser.add_argument("--stop-early", action="store_true", help="at the first seed that fails")
    parser.add_argument(
        "--planted",
        nargs="?",
        const="",
        metavar="WORDS",
        help="plant each bug of planted.py (whose name has these words), and say which seed finds it",
    )
    options = parser.parse_args(arguments)
    if options.seeds < 1 or options.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if options.replay is not None:
        return _replay(options.replay)
    seeds = range(options.first, options.first + options.seeds)
    if options.planted is None:
        return _run(seeds, options.jobs, options.stop_early)
    if not (bugs := [bug for bug in BUGS if options.planted in bug.name]):
        parser.error(f"no planted bug has {options.planted!r} in its name")
    return _hunt(bugs, seeds, options.jobs)


def _hunt(bugs, seeds, jobs):
    count = 0
    with ThreadPoolExecutor(jobs) as pool:
        for bug, found in zip(bugs, pool.map(lambda bug: hunt(bug, seeds), bugs), strict=True):
            if not found:
                outcome = f"MISSED by {len(seeds)} seeds"
            elif live(found[0]).failure:
                outcome = f"UNKNOWN, for seed {found[0]} fails without it too"
            else:
                count, outcome = count + 1, f"found by seed {found[0]}: {found[1]}"
            print(f"{bug.name}: {outcome}", flush=True)
    print(f"{count} of {len(bugs)} found")
    return int(count < len(bugs))


def _replay(seed):
    life = live(seed)
    print("\n".join(life.lines()))
    print(f"Seed {seed} {'fails' if life.failure else 'passes'}; its trace is {life.digest()}")
    return int(bool(life.failure))


def _without_trace(seed):
    began = time.process_time()
    try:
        life = live(seed)
    except Exception as error:
        raise RuntimeError(f"the simulation itself breaks on seed {seed}") from error
    life.trace = []
    return life, time.process_time() - began


def _in_a_line(failure):
    first, *rest = failure.splitlines()
    return f"{first} {rest[-1].strip()}" if "Traceback" in failure else first


def lives(seeds, jobs):
    """Each with the CPU time that it took."""
    gc.freeze()  # so that a collection need not walk the modules
    if jobs == 1:
        yield from map(_without_trace, seeds)
    else:
        with multiprocessing.get_context("fork").Pool(jobs) as pool:
            yield from pool.imap(_without_trace, seeds, chunksize=4)


def _run(seeds, jobs, stops_early):
    times, seeds_with, failed, cpu, lived = Counter(), Counter(), [], 0, 0
    for number, (life, seconds) in enumerate(lives(seeds, jobs), 1):
        times.update(life.fired)
        seeds_with.update(life.fired.keys())
        cpu, lived = cpu + seconds, lived + life.seconds
        if life.failure:
            failed.append(life.seed)
            print(f"Seed {life.seed} FAILED: {_in_a_line(life.failure)}", flush=True)
            if stops_early:
                return 1
        if number % 1000 == 0:
            print(f"{number} seeds, {len(failed)} failed", flush=True)
    print(f"{'FAULT':38}{'FIRED':>8}{'SEEDS':>8}")
    for kind in FIRED_KINDS:
        print(f"{kind:38}{times[kind]:8}{seeds_with[kind]:8}")
    print(f"{len(seeds)} seeds, {lived / 3600:.1f} simulated hours, {cpu / len(seeds):.3f} s of CPU each")
    if failed:
        print(f"{len(failed)} FAILED. To see why: scripts/faults --simulated --replay {failed[0]}")
        return 1
    if len(seeds) >= _ENOUGH_FOR_EVERY_KIND and (idle := [kind for kind in FIRED_KINDS if not times[kind]]):
        print(f"FAILED: these never fired: {', '.join(idle)}")
        return 1
    print("No harm and no leak")
    return 0
