"""Installs conda-forge packages into a folder, with whichever conda client the machine has."""

import os
import shutil
import tempfile

from debian_packages import run, say


def conda_client():
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def install_from_conda(prefix, packages):
    say(f"fetching {', '.join(packages)} from conda-forge into {prefix}")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    if prefix.exists():
        shutil.rmtree(prefix)  # what an interrupted run left
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        private = {"MAMBA_ROOT_PREFIX": downloads, "CONDA_PKGS_DIRS": f"{downloads}/packages"}
        create = ("create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge")
        run(conda_client(), *create, "--prefix", prefix, *packages, env=os.environ | private)
