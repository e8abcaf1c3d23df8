"""What a lab needs before the real kubelet may run in it."""

import os

from nodeagent.testing.lab import Lab

# The kubelet rewrites these for the whole machine, unless they already read as it wants.
_SYSCTLS = {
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


def shield_sysctls(lab: Lab) -> None:
    for sysctl, value in _SYSCTLS.items():
        if os.path.exists(f"/proc/sys/{sysctl}"):
            lab.write(stand_in := f"/run/{os.path.basename(sysctl)}", f"{value}\n")
            lab.run("mount", "--bind", stand_in, f"/proc/sys/{sysctl}")
