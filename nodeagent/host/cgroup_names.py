"""How each cgroup driver spells a cgroup's name."""

from typing import Literal

from nodeagent.host.cgroup_values import CgroupName


def cgroup_path(name: CgroupName, driver: Literal["cgroupfs", "systemd"]) -> str:
    return expand_slice(slice_name(name)) if driver == "systemd" else "/" + "/".join(name)


def slice_name(name: CgroupName) -> str:
    """A dash in a slice's name means nesting, so dashes within a part become underscores."""
    return ("-".join(part.replace("-", "_") for part in name) or "-") + ".slice"


def slice_part(unit: str) -> str:
    """The last part of the name that a slice was made from."""
    return unit.removesuffix(".slice").rpartition("-")[2].replace("_", "-")


def expand_slice(unit: str) -> str:
    """`a-b.slice` lives at `/a.slice/a-b.slice`."""
    parts = [part for part in unit.removesuffix(".slice").split("-") if part]
    return "/" + "/".join("-".join(parts[: depth + 1]) + ".slice" for depth in range(len(parts)))


def as_path(cgroup: str) -> str:
    """The path of a cgroup given as a path, as a slice, or in runc's form `slice:prefix:id`."""
    if cgroup.count(":") == 2 and cgroup.partition(":")[0].endswith(".slice"):
        parent, prefix, name = cgroup.split(":")
        return f"{as_path(parent).rstrip('/')}/{prefix}-{name}.scope"
    if cgroup.endswith(".slice") and "/" not in cgroup:
        return expand_slice(cgroup)
    return "/" + cgroup.strip("/")
