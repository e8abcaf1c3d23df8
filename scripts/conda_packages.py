"""Installs conda-forge packages into a folder. Run as a program, it needs py-rattler, which .venv has."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from debian_packages import run, say

PYTHON = Path(__file__).resolve().parent.parent / ".venv" / "bin" / "python"


def install_from_conda(prefix, packages):
    say(f"fetching {', '.join(packages)} from conda-forge into {prefix}")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    if prefix.exists():
        shutil.rmtree(prefix)  # what an interrupted run left
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        run(PYTHON, __file__, prefix, downloads, *packages)


async def _install(prefix, downloads, packages):
    import rattler

    gateway = rattler.Gateway(cache_dir=downloads)
    records = await rattler.solve(
        ["conda-forge"], packages, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
