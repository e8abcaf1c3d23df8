"""Fetches conda-forge's newest Python, with the agent's libraries. Its builds lack calls that others have."""

import os
import tomllib

from conda_packages import conda_client, install_from_conda
from debian_packages import run


def set_up_conda_python(root, cache):
    link, prefix = cache / "bin" / "python-conda", cache / "python"
    if not link.exists() and conda_client():
        install_from_conda(prefix, ["python", "pip"])
        libraries = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
        run(prefix / "bin" / "python", "-m", "pip", "install", "--quiet", *libraries)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(prefix / "bin" / "python", link.parent))
