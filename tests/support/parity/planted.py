"""Differences to plant in a copy of the product, so as to show that the comparison can fail.

Each replaces a piece of source that occurs once in the package; a unit test fails when one no longer does.
All are planted at once, and each is known by the path at which it must be found.
"""

import shutil
import sys
import tempfile
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tests.support.faults.simulated.planted import PROJECT, places_of
from tests.support.parity.judge import judge
from tests.support.parity.twins import Twins


class Plant(NamedTuple):
    name: str
    path: str  # a glob
    right: str
    wrong: str


PLANTS = (
    Plant(
        "the status shows a sync half done",
        "statuses/*/together/*",
        "\nHOLD_SECONDS = 30",
        "\nHOLD_SECONDS = 0",
    ),
    Plant(
        "a container has started before its startup probe passes",
        "statuses/*/started*",
        "health and health.started)",
        "health)",
    ),
    Plant(
        "an exit code loses a bit",
        "statuses/*/settled/containers/*tate",
        "api.Terminated(run.exit_code,",
        "api.Terminated(run.exit_code & 127,",
    ),
    Plant(
        "a condition is worded otherwise",
        "statuses/*/conditions/Ready*/message",
        "containers with unready status",
        "containers that are not ready",
    ),
    Plant(
        "an event begins otherwise",
        "events/Normal/Created/*/message",
        'f"Created container: ',
        'f"Made container: ',
    ),
    Plant("an event has another reason", "events/Normal/Started/*", '"Started", f"', '"Starting", f"'),
    Plant(
        "a condition of the Node has another reason",
        "node/*/PIDPressure/reason",
        '"HasInsufficientPID", "HasSufficientPID"',
        '"HasInsufficientPID", "HasEnoughPID"',
    ),
    Plant(
        "CPU shares are one too many",
        "*cgroup/*",
        "millicores * 1024 // 1000,",
        "millicores * 1024 // 1000 + 1,",
    ),
    Plant("/etc/hosts lacks a line", "containers/*hosts*", '    ("fe00::2", "ip6-allrouters"),\n', ""),
    Plant(
        "a termination log has another mode", "layout/folder/*containers/*/*", 'b"", 0o666)', 'b"", 0o667)'
    ),
)


@contextmanager
def planted(plants):
    """Gives the command of an agent that has them."""
    with tempfile.TemporaryDirectory() as folder:
        package = Path(shutil.copytree(PROJECT / "nodeagent", f"{folder}/nodeagent"))
        for plant, (path,) in [(plant, places_of(plant, package)) for plant in plants]:
            path.write_text(path.read_text().replace(plant.right, plant.wrong))
        yield "env", f"PYTHONPATH={folder}", sys.executable, "-m", "nodeagent"


def hunt(batch, cache, most_plays, say):
    """Returns the exit status. What the unchanged agent shows too catches nothing."""
    usual = {one.kind for one in judge(Twins(batch, cache, sampled=False), most_plays=1, say=say).undecided}

    def is_planted(finding):
        return finding.kind not in usual and any(_is_of(plant, finding) for plant in PLANTS)

    with planted(PLANTS) as program:
        verdict = judge(
            Twins(batch, cache, program, sampled=False), most_plays=most_plays, only=is_planted, say=say
        )
    caught = 0
    for plant in PLANTS:
        found = next((one for one in verdict.unlisted + verdict.undecided if _is_of(plant, one)), None)
        caught += bool(found)
        say(f"{plant.name}: {f'{found.disagreement.mismatch.path} in {found.name}' if found else 'MISSED'}")
    say(f"{caught} of {len(PLANTS)} planted differences were caught")
    return int(caught < len(PLANTS))


def _is_of(plant, finding):
    return fnmatchcase(finding.disagreement.mismatch.path, plant.path)
