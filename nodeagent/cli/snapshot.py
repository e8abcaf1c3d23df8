"""nodeagent snapshot: the running agent's node, as a scenario for `nodeagent simulate`."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence

import yaml

from nodeagent.cli import ask, printing
from nodeagent.cli.recording import Watcher
from nodeagent.cli.simulate import NO_SERVER
from nodeagent.client import AgentClient
from nodeagent.config.load import load
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.model.rules import Rules
from nodeagent.server.snapshot_answer import SnapshotAnswer
from nodeagent.sim.recording.landing import landing
from nodeagent.sim.recording.scenario import recorded_scenario
from nodeagent.sim.recording.text import as_yaml, comment
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.from_snapshot import ADVICE, rules_of, scenario_from
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.read import read_scenario

DESCRIPTION = (
    "Print a scenario for 'nodeagent simulate': the disks, memory, images, pods and settings. It stands"
    " still, unless --record adds what happens. An agent with --observe-only beside a kubelet will do."
)
LONGEST_RECORDING = 7 * units.DAY


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("snapshot", DESCRIPTION)
    parser.add_argument(
        "--record",
        metavar="DURATION",
        help="watch pods, pulls and disks for so long, such as 1h; the scenario replays and repeats them",
    )
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    seconds = None if options.record is None else _duration(options.record)
    node = ask.decode(ask.ask(options, f"{ask.API}/snapshot", timeout=60), SnapshotAnswer)
    if seconds is not None:
        _record(options, node, seconds)
        return 0
    keys = scenario_from(node)
    heading = ADVICE + comment([_how_to_play(rules_of(node.is_kubelets))])
    _print(_as_json(keys) if options.output == "json" else heading + yaml.safe_dump(keys, sort_keys=False))
    if sys.stderr.isatty():
        printing.warn("This scenario stands still. To get what happens on the node, add --record 1h.", "note")
    return 0


def _duration(text: str) -> float:
    try:
        seconds = units.period(text)
    except ValueError as error:
        raise UsageError(Problem(str(error), field="--record")) from None
    if seconds > LONGEST_RECORDING:
        message = f"a recording lasts at most {units.spell_time(LONGEST_RECORDING)}"
        raise UsageError(
            Problem(message, "The scenario repeats it, so a day as a rule will do.", field="--record")
        )
    return seconds


def _record(options: argparse.Namespace, node: SnapshotAnswer, seconds: float) -> None:
    # By its socket, lest another agent be taken for it while it is away.
    watcher = Watcher(AgentClient(ask.find_agent(options), node=options.node), node)
    with ask.fitted():
        notes = watcher.watch(seconds)
    recorded, is_yaml = recorded_scenario(watcher.history), options.output != "json"
    notes, advice = [*notes, *recorded.notes], _how_to_play(recorded.rules)
    scenario = _print(
        comment([advice, *notes]) + as_yaml(recorded.keys) if is_yaml else _as_json(recorded.keys)
    )
    # The file is whole by now, so nothing is lost if this fails or is interrupted.
    table = _landing(scenario, recorded.rules) if scenario else []
    if is_yaml:
        print("".join(f"# {line}\n" for line in table), end="")
    for note in notes:
        printing.warn(note, "note")
    if not (is_yaml and sys.stdout.isatty()):
        print(*table, advice, sep="\n", file=sys.stderr)


def _landing(scenario: Scenario, rules: Rules) -> list[str]:
    assert scenario.recording
    logging.disable(logging.WARNING)  # the simulated agent's log
    try:
        table = landing(scenario, scenario.recording, load(NO_SERVER, scenario.settings).settings, rules)
    except Refusal as refusal:
        return [f"The recording cannot be replayed as it is: {printing.plain(refusal.problems[0])}"]
    finally:
        logging.disable(logging.NOTSET)
    return [f"The recording, replayed once with the node's settings and {rules.title}:", *table]


def _how_to_play(rules: Rules) -> str:
    if rules.name == "kubelet":
        return "A kubelet runs this node, so simulate it with: nodeagent simulate FILE --rules kubelet"
    return "Run it with: nodeagent simulate FILE"


def _as_json(keys: object) -> str:
    return json.dumps(keys, indent=2) + "\n"


def _print(text: str) -> Scenario | None:
    """Returns it as `simulate` will read it, unless the node is beyond a scenario's limits."""
    print(text, end="", flush=True)
    try:
        return read_scenario(text.encode(), "the snapshot")
    except Refusal as refusal:
        for problem in refusal.problems:
            printing.warn(problem)
        return None
