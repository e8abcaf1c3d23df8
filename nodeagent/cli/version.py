"""What --version prints."""

import os
import sys

from nodeagent import KUBELET_VERSION, __version__


def version_text(is_raw: bool) -> str:
    """Under the name `kubelet`, the kubelet's answer, which kubeadm parses."""
    if os.path.basename(sys.argv[0]) != "kubelet":
        return f"nodeagent {__version__}, standing in for Kubernetes {KUBELET_VERSION}"
    if not is_raw:
        return f"Kubernetes {KUBELET_VERSION}"
    from nodeagent.host.machine import go_architecture

    major, minor, _ = KUBELET_VERSION.removeprefix("v").split(".")
    fields = {
        "Major": major,
        "Minor": minor,
        **dict.fromkeys(
            ("EmulationMajor", "EmulationMinor", "MinCompatibilityMajor", "MinCompatibilityMinor"), ""
        ),
        "GitVersion": KUBELET_VERSION,
        **dict.fromkeys(("GitCommit", "GitTreeState", "BuildDate", "GoVersion"), ""),
        "Compiler": f"nodeagent {__version__}",
        "Platform": f"linux/{go_architecture()}",
    }
    listed = ", ".join(f'{name}:"{value}"' for name, value in fields.items())
    return f"version.Info{{{listed}}}"
