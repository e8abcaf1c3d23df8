"""Fetches a Prometheus that can discover Kubernetes nodes, which Debian's build leaves out."""

import os

from conda_packages import install_from_conda


def set_up_upstream_prometheus(cache):
    link, prefix = cache / "bin" / "prometheus-upstream", cache / "prometheus"
    if not link.exists():
        install_from_conda(prefix, ["prometheus"])
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(prefix / "bin" / "prometheus", link.parent))
