"""Runs the demos of listed differences on both agents, and holds each to what the list says it sees."""

import importlib.util
import json
import sys
import traceback
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.parity import differences
from tests.support.parity.demos.labs import alone
from tests.support.parity.side import AGENTS


class Failure(str):
    """In place of a result: the traceback."""


def add_arguments(parser):
    parser.add_argument("names", nargs="*", metavar="ID|SECTION", help="the entries to run; by default, all")
    parser.add_argument("--record", action="store_true", help="write the results into the list as `sees`")
    parser.add_argument("--agent", choices=AGENTS, help="run only this side")
    parser.add_argument("--jobs", type=int, default=2, help="labs at a time (default: %(default)s)")
    parser.add_argument("--logs", type=Path, metavar="FOLDER", help="keep the agents' logs there")


def run(options):
    known = differences.sections().keys() | {entry.id for entry in differences.entries()}
    if unknown := [name for name in options.names if name not in known]:
        print(f"neither an entry nor a section: {', '.join(unknown)}", file=sys.stderr)
        return 2
    if options.record and options.agent:
        print("--record needs both agents", file=sys.stderr)
        return 2
    chosen = [
        entry
        for section, entries in differences.sections().items()
        for entry in entries
        if not options.names or {section, entry.id} & set(options.names)
    ]
    runnable = [entry for entry in chosen if entry.shown_by]
    agents = [options.agent] if options.agent else AGENTS
    failed = 0
    for entry, results in _play(runnable, agents, options):
        complaints = _record(entry, results) if options.record else judge(entry, results)
        failed += bool(complaints)
        print(f"{'FAILED' if complaints else 'ok':6} {entry.id}", *complaints, sep="\n  ", flush=True)
    print(f"{len(runnable)} run, {failed} failed, {len(chosen) - len(runnable)} without a demo")
    return 1 if failed else 0


def find(shown_by):
    """The demo, or None."""
    module, function, *_ = [*shown_by.split(".", 2), ""]
    name = f"{__package__}.{module}"
    demo = getattr(importlib.import_module(name), function, None) if importlib.util.find_spec(name) else None
    return demo if demo is None or hasattr(demo, "lab") else alone()(demo)


def judge(entry, results):
    """What is wrong with these results, by agent."""
    complaints = []
    for agent, result in results.items():
        if isinstance(result, Failure):
            complaints.append(f"{agent}: {result}")
        elif entry.sees is None or result != getattr(entry.sees, agent):
            listed = json.dumps(getattr(entry.sees, agent)) if entry.sees else "nothing"
            complaints.append(f"{agent} gave {json.dumps(result)}, and the list has {listed}")
    return complaints


def _record(entry, results):
    if any(isinstance(result, Failure) for result in results.values()):
        return judge(entry, results)
    sees = differences.Sees(**results)
    if sees.kubelet == sees.nodeagent:
        return [f"no difference: both gave {json.dumps(sees.kubelet)}"]
    differences.record(entry.id, sees)
    return []


def _play(entries, agents, options):
    """Yields each entry with its result by agent."""
    by_lab = defaultdict(dict)
    for entry in entries:
        if demo := find(entry.shown_by):
            by_lab[demo.lab].setdefault(demo, []).append(entry)
        else:
            yield entry, dict.fromkeys(agents, Failure(f"there is no {entry.shown_by}"))
    pool = ThreadPoolExecutor(options.jobs)
    try:
        plays = [
            (demos, {agent: pool.submit(_in_lab, lab, agent, list(demos), options.logs) for agent in agents})
            for lab, demos in by_lab.items()
        ]
        for demos, sides in plays:
            for demo, shown in demos.items():
                for entry in shown:
                    yield entry, {agent: _part(entry, side.result()[demo]) for agent, side in sides.items()}
    finally:
        pool.shutdown(cancel_futures=True)


def _in_lab(lab, agent, demos, logs):
    try:
        with lab.open(agent) as side, ThreadPoolExecutor(len(demos)) as pool:
            results = dict(zip(demos, pool.map(lambda demo: _attempt(demo, side), demos), strict=True))
            if logs and side.process:
                logs.mkdir(parents=True, exist_ok=True)
                (logs / f"{demos[0].__name__}.{agent}.log").write_text(side.log)
            return results
    except Exception:
        return dict.fromkeys(demos, Failure(traceback.format_exc()))


def _attempt(demo, side):
    try:
        return json.loads(json.dumps(demo(side)))
    except Exception:
        return Failure(traceback.format_exc())


def _part(entry, result):
    key = entry.shown_by.split(".", 2)[2:]
    if not key or isinstance(result, Failure):
        return result
    return result.get(key[0], Failure(f"the result has no key {key[0]!r}"))
