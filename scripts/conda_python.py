"""Fetches conda-forge's newest Python, with the agent's libraries. Its builds lack calls that others have."""

import os

from conda_packages import install_from_conda
from debian_packages import run


def set_up_conda_python(root, cache):
    import tomllib  # late: set-up may have begun on a Python before 3.11

    link, prefix = cache / "bin" / "python-conda", cache / "python"
    libraries = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    stamp, wanted = prefix / "set-up-with", "\n".join(libraries)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    install_from_conda(prefix, ["python", "pip"])
    run(prefix / "bin" / "python", "-m", "pip", "install", "--quiet", *libraries)
    link.unlink(missing_ok=True)
    link.symlink_to(os.path.relpath(prefix / "bin" / "python", link.parent))
    stamp.write_text(wanted)
