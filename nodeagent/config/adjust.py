"""Changes made after the flags: the observer's own ports, and what a kubelet rewrites as it starts."""

import os

from msgspec.structs import replace

from nodeagent.config import places
from nodeagent.config.fields import FIELDS
from nodeagent.config.gates import enabled_gates
from nodeagent.config.syntax import count_cpus
from nodeagent.config.values import DEFAULT, Origin, Values
from nodeagent.model.problem import Problem, Refusal, UsageError

_OBSERVER_PORT_OFFSET = 10000
# An observer would clash with the node's kubelet over these, or has no use for them.
LEFT_TO_THE_KUBELET = (
    "--kubeconfig",
    "--bootstrap-kubeconfig",
    "--cloud-provider",
    "--lock-file",
    "--exit-on-lock-contention",
    "--image-credential-provider-config",
    "--image-credential-provider-bin-dir",
)


def apply_mode(values: Values) -> None:
    """Gives each of our paths its default for the mode, and moves an observer out of a kubelet's way."""
    values.by_name.setdefault("--root-dir", places.ROOT_DIR)
    _check_take_over(values)
    if values.get("--observe-only"):
        _observe(values)
    elif values.get("--simulated"):
        values.by_name.setdefault("--socket", places.simulated_socket_path())
        values.by_name.setdefault("--cert-dir", places.simulated_cert_dir())
    values.by_name.setdefault("--state-dir", places.state_dir(values["--root-dir"]))
    values.by_name.setdefault("--socket", places.socket_path(values["--state-dir"]))
    values.by_name.setdefault("--cert-dir", places.CERT_DIR)


def forget_split_streams(values: Values) -> None:
    """The kubelet resets these when it sets up its flags, so only a flag can turn them on."""
    for name in ("logging.options.text.splitStream", "logging.options.json.splitStream"):
        values.put(name, None, DEFAULT)


def apply_start_up_changes(values: Values) -> None:
    """Expects valid values."""
    if not any(map(values.get, ("tlsCertFile", "tlsPrivateKeyFile", "serverTLSBootstrap"))):
        for name, file in (("tlsCertFile", "kubelet.crt"), ("tlsPrivateKeyFile", "kubelet.key")):
            path = os.path.normpath(os.path.join(values["--cert-dir"], file))
            values.put(name, path, Origin(note="self-signed, in --cert-dir"))
    if cpus := count_cpus(values.get("reservedSystemCPUs", "")):
        origin = replace(values.origin("reservedSystemCPUs"), note="reservedSystemCPUs decides it")
        values.get("kubeReserved", {}).pop("cpu", None)
        values.origins["kubeReserved", "cpu"] = origin
        if values.get("systemReserved") is not None:
            values["systemReserved"]["cpu"] = str(cpus)
            values.origins["systemReserved", "cpu"] = origin
    if "GracefulNodeShutdown" in enabled_gates(values.get("featureGates", {})):
        values.get("shutdownGracePeriodByPodPriority", []).sort(key=lambda period: period["priority"])


def _check_take_over(values: Values) -> None:
    if values.get("--dry-run") and not values.get("--take-over"):
        remedy = "Add that flag; to run the agent without effects, use --observe-only."
        raise UsageError(Problem("--dry-run goes with --take-over", remedy))
    for mode in ("--observe-only", "--simulated"):
        if values.get("--take-over") and values.get(mode):
            raise UsageError(Problem(f"--take-over and {mode} cannot be combined", "Keep one."))


def _observe(values: Values) -> None:
    if values.get("--simulated"):
        raise UsageError(Problem("--observe-only and --simulated cannot be combined", "Keep one."))
    for flag in LEFT_TO_THE_KUBELET:
        if values.get(flag):
            values.put(flag, None, Origin(note="--observe-only ignores it"))
    values.by_name.setdefault("--state-dir", places.OBSERVER_STATE_DIR)
    values.by_name.setdefault("--cert-dir", os.path.join(values["--state-dir"], "pki"))
    for name in ("tlsCertFile", "tlsPrivateKeyFile", "serverTLSBootstrap"):
        if values.origin(name).line:
            values.put(name, None, DEFAULT)
    for name in ("port", "readOnlyPort", "healthzPort"):
        origin = values.origin(name)
        if origin.source != FIELDS[name].flag and 0 < values.get(name, 0) <= 65535:
            port = values[name] + _OBSERVER_PORT_OFFSET
            if port > 65535:
                message = f"--observe-only would listen on {port}, which is not a port"
                raise Refusal(values.problem(name, message, f"Choose one with {FIELDS[name].flag}."))
            values.put(name, port, replace(origin, note=f"--observe-only adds {_OBSERVER_PORT_OFFSET}"))
