"""`scripts/parity scenarios`."""

import logging
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from nodeagent.model.rules import RULES
from tests.support.machine import require_program
from tests.support.parity.scenarios import results
from tests.support.parity.scenarios.real import play_on_kubelet


def add_arguments(parser):
    parser.add_argument("names", nargs="*", metavar="NAME", help="the scenarios to play; by default, all")
    parser.add_argument("--record", action="store_true", help="save what the kubelet did, for the unit test")
    parser.add_argument("--jobs", type=int, default=8, help="labs at a time (default: %(default)s)")
    parser.add_argument("--logs", type=Path, metavar="FOLDER", help="keep the kubelet's logs there")


def run(options):
    if unknown := set(options.names) - set(results.names()):
        print(f"no such scenario in {results.CASES}: {', '.join(sorted(unknown))}", file=sys.stderr)
        return 2
    logging.disable()  # the simulated agent's warnings
    scenarios = {name: results.scenario_named(name) for name in options.names or results.names()}
    version = subprocess.check_output([require_program("kubelet"), "--version"], text=True).split()[-1]
    longest_first = sorted(scenarios, key=lambda name: -scenarios[name].duration)
    failed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        plays = {pool.submit(_play, name, scenarios[name], options.logs): name for name in longest_first}
        for play in as_completed(plays):
            name = plays[play]
            if error := play.exception():
                failed += 1
                print(f"FAILED {name}", "".join(traceback.format_exception(error)), sep="\n", flush=True)
                continue
            if options.record:
                results.record(name, version, play.result())
            failed += not _report(name, play.result())
    print(f"{len(scenarios)} played on kubelet {version}, {failed} failed")
    return 1 if failed else 0


def _play(name, scenario, logs):
    def keep_log(text):
        if logs:
            logs.mkdir(parents=True, exist_ok=True)
            (logs / f"{name}.log").write_text(text)

    return play_on_kubelet(scenario, keep_log)


def _report(name, real):
    predictions = {key: results.predicted(name, rules) for key, rules in RULES.items()}
    agrees = real.agrees_with(predictions["kubelet"])
    lines = [f"--rules {key}: {result}" for key, result in predictions.items()]
    print(f"{'ok' if agrees else 'FAILED':6} {name}", f"the kubelet: {real}", *lines, sep="\n  ", flush=True)
    return agrees
