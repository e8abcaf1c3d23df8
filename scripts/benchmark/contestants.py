"""The two agents, each in a fresh lab, on the same settings."""

import os
import sys
from contextlib import contextmanager

from nodeagent.lab import programs
from nodeagent.lab.blueprint import DROP_INS
from tests.support.versions import VersionedLab

# The kubelet rewrites these for the whole machine, unless they already read as it wants.
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
SETTINGS = {
    "oomScoreAdj": 0,
    "readOnlyPort": 10255,
    "makeIPTablesUtilChains": False,
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "evictionHard": {"memory.available": "100Mi"},
    "protectKernelDefaults": True,  # should a shield be missing, the kubelet refuses to start
}


def commands():
    if os.geteuid() != 0:
        sys.exit("bench: labs need root; run it with sudo")
    if not (kubelet := programs.find("kubelet")):
        sys.exit("bench: cannot find the kubelet; run scripts/setup")
    flags = ["--config-dir", DROP_INS]
    return {"kubelet": [kubelet, *flags], "nodeagent": [sys.executable, "-m", "nodeagent", *flags]}


@contextmanager
def fresh_lab(name, options):
    print(f"measuring {name} on containerd {options.containerd}", file=sys.stderr)
    with VersionedLab(options.containerd) as lab:
        for sysctl, value in SYSCTLS.items():
            if os.path.exists(f"/proc/sys/{sysctl}"):
                lab.write(stand_in := f"/run/{os.path.basename(sysctl)}", f"{value}\n")
                lab.run("mount", "--bind", stand_in, f"/proc/sys/{sysctl}")
        lab.write_drop_in("90-bench", SETTINGS | {"maxPods": options.pods})
        yield lab
