"""The checkout as a user gets it: a clean copy, and a wheel built from that."""

import shutil
import subprocess
import sys

from nodeagent import __version__
from tests.support.machine import ROOT


def copy_checkout(folder, version=__version__):
    """As it is now, uncommitted changes included, without what git ignores."""
    ignored = [line.rstrip("/") for line in (ROOT / ".gitignore").read_text().split()]
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", *ignored))
    marked = folder / "nodeagent" / "__init__.py"
    marked.write_text(marked.read_text().replace(f'"{__version__}"', f'"{version}"'))
    return folder


def build_wheel(source):
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel"]
    subprocess.run(command, cwd=source, check=True, stdout=subprocess.DEVNULL)
    (wheel,) = source.glob("dist/*.whl")
    return wheel
