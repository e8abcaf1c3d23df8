"""Looks over the whole machine for traces of a lab, without asking the lab's own records."""

import os
from contextlib import suppress
from pathlib import Path


def leftovers(folder):
    """Kind -> what was found, for the lab that had this folder; {} when it is all gone."""
    name = folder.name
    found = {
        "folder": [folder] if folder.exists() else [],
        "cgroups": [at for at, _, _ in os.walk("/sys/fs/cgroup") if name in at],
        "processes": _mentioning(name, "/proc", "[0-9]*/cgroup"),
        "loop devices": _mentioning(name, "/sys/block", "loop*/loop/backing_file"),
        "mounts": _mentioning(name, "/proc/self", "mountinfo"),
    }
    return {kind: traces for kind, traces in found.items() if traces}


def _mentioning(name, folder, pattern):
    parent, _, rest = pattern.partition("/")
    files = []
    for entry in Path(folder).glob(parent):
        with suppress(OSError):  # it ended while we looked
            if name in (entry / rest).read_text():
                files.append(entry)
    return files
