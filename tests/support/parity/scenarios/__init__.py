"""Holds `simulate --rules kubelet` to the real kubelet, on the scenarios in tests/cases/scenarios."""

from tests.support.parity.scenarios.runner import add_arguments, run

__all__ = ["add_arguments", "run"]
