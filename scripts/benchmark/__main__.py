"""Measures nodeagent and the kubelet one after the other, in fresh labs, and prints both with the ratio."""

import argparse
import json
import sys

from scripts.benchmark import cluster, job, node, scale
from scripts.benchmark.report import print_table

SUITES = {"node": node, "cluster": cluster, "job": job, "scale": scale}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="node", help="default: node")
    parser.add_argument("--containerd", choices=("1.6", "1.7", "2.1"), default="2.1")
    parser.add_argument("--pods", type=int, default=110)
    parser.add_argument("--steady", type=int, default=60, metavar="SECONDS", help="how long CPU is measured")
    parser.add_argument("-o", dest="output", choices=("table", "json"), default="table")
    options = parser.parse_args()
    if options.pods < 10 or options.steady < 15:
        parser.error("it takes at least 10 pods and 15 seconds")
    suite = SUITES[options.suite]
    results = suite.run(options)
    if options.output == "json":
        print(json.dumps(results, indent=2))
    else:
        print_table(suite.MEASURES, results)


try:
    main()
except KeyboardInterrupt:
    sys.exit(130)
