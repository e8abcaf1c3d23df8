"""Measures nodeagent and the kubelet one after the other, in fresh labs, and prints both with the ratio."""

import argparse
import json
import os
import sys

from scripts.benchmark import cluster, fleet, job, node, scale, soak, streams, volumes
from scripts.benchmark.report import print_table

SUITES = {
    "node": node,
    "cluster": cluster,
    "volumes": volumes,
    "streams": streams,
    "job": job,
    "soak": soak,
    "scale": scale,
    "fleet": fleet,
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="node", help="default: node")
    parser.add_argument("--containerd", choices=("1.6", "1.7", "2.1"), default="2.1")
    parser.add_argument("--pods", type=int, default=110)
    parser.add_argument("--steady", type=int, default=60, metavar="SECONDS", help="how long CPU is measured")
    parser.add_argument("--nodes", type=int, default=0, metavar="N", help="fleet: measure only this size")
    parser.add_argument("--fleet-pods", type=int, default=0, metavar="N", help="with --nodes: how many pods")
    parser.add_argument("--load-like-kubelets", action="store_true", help="fleet: with that flag")
    parser.add_argument("--minutes", type=int, default=60, help="soak: how long it runs; default: 60")
    parser.add_argument("-o", dest="output", choices=("table", "json"), default="table")
    options = parser.parse_args()
    if options.pods < 10 or options.steady < 15:
        parser.error("it takes at least 10 pods and 15 seconds")
    if options.minutes < soak.LEAST_MINUTES:
        parser.error(f"a soak takes at least {soak.LEAST_MINUTES} minutes")
    suites = [SUITES[options.suite]]
    if options.suite == "scale" and os.geteuid() == 0:
        suites.append(job)
    elif options.suite == "scale":
        print("bench: leaving out the Job on real containerd, which needs root", file=sys.stderr)
    results = {}
    for suite in suites:
        results |= (figures := suite.run(options))
        if options.output == "table" and suite in (fleet, soak):
            suite.print_results(figures)
        elif options.output == "table":
            print_table(suite.MEASURES, figures)
    if options.output == "json":
        print(json.dumps(results, indent=2))
    if grown := results.get("grown"):
        sys.exit(f"bench: grew past the allowance: {', '.join(grown)}")


try:
    main()
except KeyboardInterrupt:
    sys.exit(130)
