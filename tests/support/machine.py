"""What a test needs of the machine. What is missing skips the test, or fails it when CI=true."""

import os
from pathlib import Path

from nodeagent.lab import node, programs
from nodeagent.testing.plugin import require, unavailable

ROOT = Path(__file__).resolve().parents[2]
CACHED_PROGRAMS = ROOT / ".cache" / "bin"


def use_cached_programs():
    """Lets a plain `pytest` find what scripts/setup has unpacked."""
    os.environ.setdefault(programs.PATH_VARIABLE, str(CACHED_PROGRAMS))


def require_lab():
    require(node.obstacles())


def require_program(name):
    """The path of, say, "prometheus", "promtool" or "docker-registry"."""
    return programs.find(name) or unavailable(f"cannot find {name}; scripts/setup fetches it")
