"""How a lab configures CRI-O."""

import json
import shlex

SOCKET = "/run/crio/crio.sock"
STORAGE = "/var/lib/containers"
IMAGE_STORE = "/var/lib/containers-images"  # only on a split image disk
RUNC = "/etc/crio/runc"
PROGRAMS = ("crio", "pinns", "conmon")
# These are named so that the host's own files, which show through the lab's /etc, are not read.
COMMAND = (
    "crio",
    "--config=/etc/crio/crio.conf",
    "--config-dir=/etc/crio/crio.conf.d",
    "--registries-conf=/etc/containers/registries.conf",
)


def files(
    pause_image: str, cni_folder: str, programs: dict[str, str], root: str, is_split: bool
) -> dict[str, str]:
    """`programs` has the paths of PROGRAMS and runc."""
    values = programs | {
        "pause": pause_image,
        "cni": cni_folder,
        "root": root,
        "imagestore": IMAGE_STORE if is_split else "",
        "socket": SOCKET,
        "wrapper": RUNC,
    }
    quoted = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    return {
        "/etc/crio/crio.conf": _CONFIG.format_map(quoted),
        RUNC: _RUNC.format(runc=shlex.quote(programs["runc"])),
        "/etc/containers/registries.conf": '[[registry]]\nlocation = "localhost"\ninsecure = true\n',
        "/etc/containers/policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}\n',
    }


_CONFIG = """\
[crio]
root = {root}
runroot = "/run/containers/storage"
imagestore = {imagestore}
storage_driver = "overlay"
storage_option = []

[crio.api]
listen = {socket}

[crio.runtime]
cgroup_manager = "cgroupfs"
default_runtime = "runc"
pinns_path = {pinns}
apparmor_profile = "unconfined"
enable_criu_support = false
# These two would apply the host's hooks, and rewrite its interrupt settings.
hooks_dir = []
irqbalance_config_restore_file = "disable"

[crio.runtime.runtimes.runc]
runtime_path = {wrapper}
runtime_root = "/run/runc"
monitor_path = {conmon}
monitor_cgroup = "pod"

[crio.image]
pause_image = {pause}
pause_command = ""
signature_policy = "/etc/containers/policy.json"

[crio.network]
plugin_dirs = [{cni}]

[crio.nri]
enable_nri = false
"""

_RUNC = """\
#!/bin/sh
# Root may not lower an OOM score on many CI machines, and CRI-O has no restrict_oom_score_adj.
previous=
for argument; do
    if [ "$previous" = --bundle ]; then
        sed -i -E 's/("oomScoreAdj": *)-[0-9]+/\\10/' "$argument/config.json"
    fi
    previous=$argument
done
exec {runc} "$@"
"""
