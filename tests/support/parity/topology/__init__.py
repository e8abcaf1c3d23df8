"""Holds the CPU, memory and topology managers to the real kubelet's, on made-up machines."""

from tests.support.parity.topology.runner import add_arguments, run

__all__ = ["add_arguments", "run"]
