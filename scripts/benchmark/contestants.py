"""The two agents, each in a fresh lab, on the same settings."""

import os
import sys
from contextlib import contextmanager

from nodeagent.lab import programs
from nodeagent.lab.blueprint import DROP_INS
from nodeagent.testing.kubelet import SETTINGS, shield_sysctls
from tests.support.versions import VersionedLab


def require_root():
    if os.geteuid() != 0:
        sys.exit("bench: labs need root; run it with sudo")


def commands():
    require_root()
    if not (kubelet := programs.find("kubelet")):
        sys.exit("bench: cannot find the kubelet; run scripts/setup")
    flags = ["--config-dir", DROP_INS]
    return {"kubelet": [kubelet, *flags], "nodeagent": [sys.executable, "-m", "nodeagent", *flags]}


@contextmanager
def fresh_lab(name, options):
    print(f"measuring {name} on containerd {options.containerd}", file=sys.stderr)
    with VersionedLab(options.containerd) as lab:
        shield_sysctls(lab)
        lab.write_drop_in("90-bench", SETTINGS | {"maxPods": options.pods})
        yield lab
