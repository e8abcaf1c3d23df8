"""The cases that show the listed differences: one module for each section of the list.

A demo is `def name(side) -> small JSON`, the same code for both agents; see side.py. It says where it runs:

    @alone(cluster=False, image_disk=64 * MIB)    a lab of its own, with the options of `started`
    def ages(side):
        side.start(settings={...})                the agent is not started for it

    plain = Shared(settings={...}, flags=(), prepare=None, cluster=False)

    @plain                                        one lab and one started agent for all of these, which run at
    def exits(side): ...                          the same time: so give pods names of their own
"""

from tests.support.parity.demos.labs import Shared, alone
from tests.support.parity.demos.runner import add_arguments, run

__all__ = ["Shared", "add_arguments", "alone", "run"]
