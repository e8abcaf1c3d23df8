"""Where the cgroup hierarchies are mounted, and reading their files."""

import os
from typing import Literal

from msgspec import Struct

from nodeagent.host.mount_table import read_mount_table
from nodeagent.host.paths import is_within

CGROUP_ROOT = "/sys/fs/cgroup"


class CgroupTree(Struct, frozen=True):
    version: Literal[1, 2]
    mounts: tuple[str, ...]  # every hierarchy
    controllers: dict[str, str]  # v1: the mount of each; several may share one
    shown_root: str = "/"  # a container without a cgroup namespace is given only its own part

    @classmethod
    def discover(cls) -> "CgroupTree":
        if os.path.exists(f"{CGROUP_ROOT}/cgroup.controllers"):
            return cls(2, (CGROUP_ROOT,), {})
        # By mount point, so that a later mount hides an earlier one.
        found = {
            entry.point: entry
            for entry in read_mount_table()
            if entry.filesystem in ("cgroup", "cgroup2") and is_within(entry.point, CGROUP_ROOT)
        }
        controllers = {option: point for point, entry in found.items() for option in entry.options}
        root = found[controllers["memory"]].root if "memory" in controllers else "/"
        return cls(1, tuple(found), controllers, root)

    def directory(self, controller: str, path: str) -> str:
        if self.version == 2:
            return self.mounts[0] + path
        return self.controllers.get(controller, f"{CGROUP_ROOT}/{controller}") + path

    def text(self, path: str, file: str) -> str | None:
        """None if the cgroup, or its controller, is not there."""
        try:
            descriptor = os.open(f"{self.directory(file.partition('.')[0], path)}/{file}", os.O_RDONLY)
            try:
                return os.read(descriptor, 16384).decode()
            finally:
                os.close(descriptor)
        except OSError:  # ENODEV too, when it is removed between the two calls
            return None

    def number(self, path: str, file: str) -> int | None:
        """None also for no limit, which v2 spells "max" and v1 as nearly 2^63."""
        text = (self.text(path, file) or "").strip()
        return int(text) if text.isdigit() and int(text) < 1 << 62 else None

    def table(self, path: str, file: str) -> dict[str, int]:
        words = (self.text(path, file) or "").split()
        return dict(zip(words[::2], map(int, words[1::2]), strict=False))
