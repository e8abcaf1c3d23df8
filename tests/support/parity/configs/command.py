"""`scripts/parity configs`."""

import json
import time
from collections import Counter
from pathlib import Path

from tests.support.parity import differences
from tests.support.parity.configs import compare, plants, record
from tests.support.parity.configs.draw import draw
from tests.support.parity.configs.reach import Reach
from tests.support.parity.configs.shrink import shrink
from tests.support.parity.configs.spell import render
from tests.support.parity.configs.twins import kubelet_says, twins


def add_arguments(parser):
    add = parser.add_argument
    add("--seed", type=int, default=0, help="that of the first configuration (default: %(default)s)")
    add("--count", type=int, default=500, help="how many to play (default: %(default)s)")
    add("--shrink", type=int, default=3, metavar="N", help="shrink the first N mismatches (default: 3)")
    add("--save", nargs="?", type=Path, const=record.FOLDER, metavar="FOLDER", help="record what was shrunk")
    add("--fail-fast", action="store_true", help="stop at the first unlisted mismatch")
    add("--plant", choices=plants.PLANTS, help="give nodeagent this difference, which must then be found")


def run(options):
    began, reach = time.monotonic(), Reach(kubelet_says("--help"))
    outcomes, listed, failed = Counter(), Counter(), []
    with twins(options.plant and plants.program(options.plant)) as both:
        for seed in range(options.seed, options.seed + options.count):
            case = render(configuration := draw(seed))
            kubelet, found = _play(both, case)
            outcomes[kubelet["outcome"]] += 1
            reach.count(configuration, case, kubelet["outcome"] == "starts")
            listed.update({differences.listed(mismatch, case) for mismatch in found} - {None})
            if unlisted := compare.unlisted(found, case):
                failed.append(seed)
                print(f"seed {seed}:", *map(_described, unlisted), sep="\n", flush=True)
                if len(failed) <= options.shrink:
                    _shrink_and_save(both, configuration, unlisted[0], options.save)
                if options.fail_fast:
                    break
    results = ", ".join(f"{outcome} {count}" for outcome, count in outcomes.most_common())
    print(f"{outcomes.total()} configurations in {time.monotonic() - began:.0f} s; the kubelet {results}")
    print(f"answers from the cache: {both.from_cache}", *reach.lines(), sep="\n")
    print(
        "listed differences:", ", ".join(f"{name} {count}" for name, count in listed.most_common()) or "none"
    )
    print("seeds with unlisted differences:", " ".join(map(str, failed)) or "none")
    return 1 if failed else 0


def _play(both, case):
    """A kubelet can refuse just after it seems to have started, so a mismatch must come twice."""
    kubelet, ours = both.play(case)
    if compare.unlisted(compare.mismatches(kubelet, ours), case):
        kubelet, ours = both.play(case, carefully=True)
    return kubelet, compare.mismatches(kubelet, ours)


def _brief(value):
    text = json.dumps(value)
    return text if len(text) < 500 else f"{text[:20]} ... {text[-450:]}"


def _described(mismatch):
    sides = (f"    {side:10}{_brief(getattr(mismatch, side))}" for side in ("kubelet", "nodeagent"))
    return "\n".join([f"  {mismatch.path}", *sides])


def _shrink_and_save(both, configuration, mismatch, folder):
    case = render(configuration)
    outcomes = [seen["outcome"] for seen in both.play(case)]

    def still_differs(smaller):
        seen = both.play(case := render(smaller))
        paths = [found.path for found in compare.unlisted(compare.mismatches(*seen), case)]
        return mismatch.path in paths and [each["outcome"] for each in seen] == outcomes

    case = render(shrink(configuration, still_differs))
    print(f"  shrunk to {json.dumps(case)}", flush=True)
    if folder:
        kubelet, _ = both.play(case, carefully=True)
        path = record.record(case, kubelet, mismatch, both.version, folder)
        print(f"  saved as {path}" if path else "  not saved: only a running agent shows this", flush=True)
