"""Random configurations on both agents: does each start, where does it listen, and what is its /configz?

choices, draw, spell     the values; a configuration from a seed; its files and flags
layout, reviews, play    the case's folder; a stand-in for the API server; one agent on one case
twins, compare           both agents, with the kubelet's answers cached; the mismatches
shrink, record           a small case, and a test of it in tests/cases/config
reach, plants            what a run has covered; differences that it must find
"""

from tests.support.parity.configs.command import add_arguments, run

__all__ = ["add_arguments", "run"]
