"""Plays random pods, and what happens to them, on the kubelet and on nodeagent, and compares."""

import functools
import multiprocessing
import os
import random
import time
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase

import msgspec

from tests.support.parity import generate, planted, recorded, report
from tests.support.parity.facts import needs_samples
from tests.support.parity.history import NODE
from tests.support.parity.judge import ROUNDS, judge
from tests.support.parity.shrink import shrink
from tests.support.parity.side import KUBELET, OURS
from tests.support.parity.twins import CACHE, Twins

_say = functools.partial(print, flush=True)


def add_arguments(parser):
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10000), help="of the first batch (default: any)")
    add("--batches", type=int, default=1, help="how many, with the seeds that follow (default: 1)")
    add("--size", type=int, default=40, help="cases in a batch (default: 40)")
    add("--jobs", type=int, default=1, help="batches that are played side by side (default: 1)")
    add("--case", action="append", help=f"play only this case of the batch, or '{NODE}'; may be repeated")
    add(
        "--plays",
        type=int,
        choices=ROUNDS,
        default=max(ROUNDS),
        help="of one case at most; 1 is a quick look",
    )
    add("--no-cache", action="store_true", help="play both sides anew")
    ways = parser.add_mutually_exclusive_group().add_argument
    ways("--record", metavar="NAME", help="shrink the first difference, and save it in tests/cases/parity")
    ways("--against-itself", action="store_true", help="the kubelet on both sides: nothing may be found")
    ways(
        "--planted",
        action="store_true",
        help="plant differences in a copy of nodeagent, and count the caught",
    )
    add("--path", default="*", metavar="GLOB", help="with --record: the first difference at such a path")


def run(options):
    began, verdicts, cases, steps = time.monotonic(), [], [], []
    os.environ.setdefault("GOGC", "400")  # for the labs' Go programs: memory is to spare, and CPU is not
    batches = [generate.batch(options.seed + number, options.size) for number in range(options.batches)]
    if unknown := set(options.case or ()) - {NODE, *(case.name for case in batches[0].cases)}:
        raise SystemExit(f"seed {options.seed} with size {options.size} has no case {', '.join(unknown)}")
    if options.case:
        del batches[1:]
    if options.planted:
        return planted.hunt(batches[0], _cache(options), options.plays, _say)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        judged = pool.map(functools.partial(_judge, options), batches)
        for batch, (verdict, their_steps) in zip(batches, judged, strict=True):
            report.print_findings(verdict.undecided, batch, "NOT DECIDED")
            report.print_findings(verdict.unlisted, batch, "DIFFERENCE")
            verdicts.append(verdict)
            cases += _chosen(options, batch)
            steps += their_steps
            found = verdict.unlisted + verdict.undecided
            found = [one for one in found if fnmatchcase(one.disagreement.mismatch.path, options.path)]
            if options.record and found:
                pool.shutdown(cancel_futures=True)
                record(options.record, batch, found[0])
                break
    report.print_summary(verdicts, cases, steps, generate.coverage(cases), time.monotonic() - began)
    return int(any(verdict.unlisted or verdict.undecided for verdict in verdicts))


def _judge(options, batch):
    """Returns the verdict, and the steps of the kubelet's first plays."""

    def say(text):
        _say(f"Seed {batch.seed}: {text}")

    chosen = _chosen(options, batch)
    say(f"{len(chosen)} cases")
    twins = Twins(batch, _cache(options), rival=KUBELET if options.against_itself else OURS)
    verdict = judge(twins, options.case, options.plays, use_list=not options.against_itself, say=say)
    return verdict, [step for case in chosen for step in twins.kubelet.seen[case.name][0]["steps"]]


def _chosen(options, batch):
    return [case for case in batch.cases if case.name in (options.case or [case.name])]


def _cache(options):
    return None if options.no_cache else CACHE


def record(name, batch, finding):
    _say(f"Shrinking {finding.name} for {finding.kind}")
    twins_of = functools.partial(Twins, cache=None, sampled=needs_samples(finding.disagreement.fact.path))
    whole = msgspec.structs.replace(batch, cases=[finding.case] if finding.case else [])
    small = shrink(whole, finding.case, finding.kind, twins_of, _say) if finding.case else whole
    # Shrinking goes by single plays, which chance can mislead.
    for candidate in (small, whole):
        twins = twins_of(candidate)
        twins.play_up_to({finding.name: 6 if finding.case else 1})  # in one lab, not three
        verdict = judge(twins, [finding.name], only=lambda one: one.kind == finding.kind, say=_say)
        if proven := verdict.unlisted:
            _say(f"Saved {recorded.save(name, candidate, [one.disagreement for one in proven])}")
            return
    _say("Nothing is saved: it did not show again")
