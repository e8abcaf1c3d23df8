"""Strikes a stage with one fault after another, and checks it as it goes."""

from collections import Counter

from nodeagent.testing import wait_until
from tests.support.faults import injuries
from tests.support.faults.checks import Checks
from tests.support.faults.stage import PATIENCE

SETTLE_EVERY, AUDIT_EVERY = 5, 25  # faults


def draw(chance, count):
    """Each kind once, and then at random."""
    kinds = list(injuries.WEIGHTS)
    return [*kinds, *chance.choices(kinds, injuries.WEIGHTS.values(), k=count)][:count]


class Campaign:
    def __init__(self, stage):
        self.stage, self.checks = stage, Checks(stage)
        self.struck = Counter()

    def strike(self, fault):
        fault(self.stage)
        self.struck[fault.__name__] += 1
        if self.struck.total() % SETTLE_EVERY == 0:
            self.stage.settle()
        self._require_no_harm(f"after {fault.__name__}")
        if self.struck.total() % AUDIT_EVERY == 0:
            self.audit()

    def audit(self):
        """With the passing pods gone, the node must be as it was before the first fault."""
        self.stage.settle()
        self.stage.add_image(f"localhost/unused:{self.struck.total()}")
        self.stage.workload.drain()
        self.stage.agent.cli("gc")
        leaks = self.checks.leaks
        wait_until(lambda: not leaks(), lambda: f"these to go: {leaks()}", PATIENCE)
        self._require_no_harm("at an audit")

    def _require_no_harm(self, when):
        harm = self.checks.harm()
        assert not harm, f"{when}: {harm}"
