"""Where things are kept unless a flag says otherwise."""

import os

CONFIG_DIR = "/etc/kubernetes/kubelet.conf.d"
ROOT_DIR = "/var/lib/kubelet"
CERT_DIR = "/var/lib/kubelet/pki"
RUN_DIR = "/run/nodeagent"
OBSERVER_STATE_DIR = f"{RUN_DIR}/observer"


def state_dir(root_dir: str = ROOT_DIR) -> str:
    return os.path.join(root_dir, "nodeagent")


def socket_path(state_directory: str) -> str:
    return os.path.join(state_directory, "agent.sock")


def user_run_dir() -> str:
    """For sockets and certificates that need no root. Under /tmp, check its owner before trusting it."""
    if os.geteuid() == 0:
        return RUN_DIR
    if runtime_dir := os.environ.get("XDG_RUNTIME_DIR"):
        return os.path.join(runtime_dir, "nodeagent")
    return f"/tmp/nodeagent-{os.geteuid()}"


def simulated_socket_path() -> str:
    return os.path.join(user_run_dir(), "simulated.sock")


def fleet_socket_path() -> str:
    return os.path.join(user_run_dir(), "fleet.sock")


def simulated_cert_dir() -> str:
    return os.path.join(user_run_dir(), "simulated-pki")
