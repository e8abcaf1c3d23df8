"""What a test needs of the machine. What is missing skips the test, or fails it when CI=true."""

import os
from pathlib import Path

import pytest

from nodeagent.lab import node, programs

ROOT = Path(__file__).resolve().parents[2]
CACHED_PROGRAMS = ROOT / ".cache" / "bin"


def use_cached_programs():
    """Lets a plain `pytest` find what scripts/setup has unpacked."""
    os.environ.setdefault(programs.PATH_VARIABLE, str(CACHED_PROGRAMS))


def unavailable(reason):
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"{reason} (in CI this is a failure, not a skip)", pytrace=False)
    pytest.skip(reason)


def require_lab():
    if problems := node.obstacles():
        unavailable(" ".join(map(str, problems)))


def require_program(name):
    """The path of, say, "prometheus", "promtool" or "docker-registry"."""
    return programs.find(name) or unavailable(f"cannot find {name}; scripts/setup fetches it")
