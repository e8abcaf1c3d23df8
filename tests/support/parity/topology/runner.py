"""`scripts/parity topology`."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.parity.side import KUBELET, OURS
from tests.support.parity.topology.case import first_disagreement, record
from tests.support.parity.topology.counters import miscounted
from tests.support.parity.topology.draw import draw
from tests.support.parity.topology.play import player


def add_arguments(parser):
    parser.add_argument("--seed", type=int, default=1, help="the first seed (default: %(default)s)")
    parser.add_argument("--count", type=int, default=40, help="how many cases (default: %(default)s)")
    parser.add_argument(
        "--record",
        action="store_true",
        help="play the kubelet on both sides, and save for the unit test each case in which it agrees",
    )


def run(options):
    tally = Counter()
    with (
        player(KUBELET) as referee,
        player(KUBELET if options.record else OURS) as other,
        ThreadPoolExecutor(1) as thread,
    ):
        for seed in range(options.seed, options.seed + options.count):
            case = draw(seed)
            theirs = thread.submit(referee, case)
            try:
                ours, our_counts = other(case)
            except AssertionError as error:
                ours = error
            kubelet, their_counts = theirs.result()
            problem = ours if isinstance(ours, Exception) else first_disagreement(case, kubelet, ours)
            problem = problem or miscounted(kubelet, their_counts, our_counts)
            print(f"FAILED {seed}, {problem}" if problem else f"ok     {seed}", flush=True)
            if options.record and not problem:
                record(case, kubelet)
            tally["cases that differ"] += bool(problem)
            for step, outcome in zip(case.steps, kubelet[1:], strict=True):
                tally[outcome.get("reason", "admitted")] += bool(step.containers)
    print(f"{options.count} cases:", ", ".join(f"{count} {what}" for what, count in tally.items()))
    return 1 if tally["cases that differ"] else 0
