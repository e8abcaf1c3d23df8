import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.machine import ROOT


def test_the_lock_file_meets_every_declared_dependency():
    pins = [line.split("==") for line in (ROOT / "requirements-dev.txt").read_text().splitlines()]
    locked = {canonicalize_name(name): version for name, version in pins}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        version = locked.get(canonicalize_name(wanted.name))
        assert version and version in wanted.specifier, f"renew the lock for {wanted}"
