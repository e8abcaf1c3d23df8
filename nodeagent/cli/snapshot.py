"""nodeagent snapshot: the running agent's node, as a scenario for `nodeagent simulate`."""

import argparse
import json
from collections.abc import Sequence

import yaml

from nodeagent.cli import ask, printing
from nodeagent.model.problem import Refusal
from nodeagent.server.snapshot_answer import SnapshotAnswer
from nodeagent.sim.scenario.from_snapshot import ADVICE, scenario_from
from nodeagent.sim.scenario.read import read_scenario

DESCRIPTION = (
    "Print a starting scenario for 'nodeagent simulate': the disks, memory, images, pods and settings."
    " An agent that runs with --observe-only beside a kubelet will do."
)


def build_parser() -> argparse.ArgumentParser:
    return ask.parser("snapshot", DESCRIPTION)


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    scenario = scenario_from(ask.decode(ask.ask(options, f"{ask.API}/snapshot", timeout=60), SnapshotAnswer))
    if options.output == "json":
        text = json.dumps(scenario, indent=2) + "\n"
    else:
        text = ADVICE + yaml.safe_dump(scenario, sort_keys=False)
    print(text, end="")
    try:
        read_scenario(text.encode(), "the snapshot")
    except Refusal as refusal:  # the node is beyond a scenario's limits
        for problem in refusal.problems:
            printing.warn(problem)
    return 0
