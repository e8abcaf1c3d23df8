"""Runs the agent in a lab, and makes it reachable from the host."""

import http.client
import json
import re
import shutil
import socket
import ssl
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from nodeagent.config.places import user_run_dir
from nodeagent.lab import addons, blueprint, images, ports
from nodeagent.lab.control_plane import ControlPlane
from nodeagent.lab.node import LabNode, Process
from nodeagent.model.problem import Problem, Refusal

UNUSED_IMAGE = "localhost/unused:1"
_START_SECONDS = 120
# setting -> scheme
_SERVERS = {"port": "https", "readOnlyPort": "http", "healthzPort": "http"}
_OWN_SETTINGS = f"""\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
nodeagent:
  # No registry could bring this image back.
  keepImages: ["{blueprint.BUSYBOX_IMAGE}"]
  # Whatever is removed or evicted here is thrown away anyway.
  allowPressureOverrides: true
"""
_THRESHOLD = """\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# One threshold, for 'nodeagent pressure set imagefs.available=8%' to meet. 0% turns one off.
evictionHard:
  imagefs.available: 10%
  imagefs.inodesFree: 0%
  memory.available: 0%
  nodefs.available: 0%
  nodefs.inodesFree: 0%
"""
_ROOM_FOR_THRESHOLD = 0.15  # the share of the image disk that must be free


class Directions(Struct, frozen=True, rename="camel"):
    """How to reach a lab from the host."""

    manifests: str
    drop_ins: str
    samples: str
    socket: str
    runtime_socket: str
    containerd_socket: str  # the same, or empty on another runtime
    agent_pid: int
    kubeconfig: str  # empty without a cluster
    urls: dict[str, str]  # by the setting that names the port
    warnings: tuple[Problem, ...]


def sample_pods() -> list[Path]:
    package = Path(__file__).parent
    in_wheel, in_checkout = package / "samples", package.parent.parent / "configs" / "pods"
    return sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.yaml"))


def furnish(node: LabNode, drop_ins: dict[str, bytes], run_samples: bool) -> None:
    node.import_image(images.build(UNUSED_IMAGE, padding=[images.Padding(4 << 20, UNUSED_IMAGE)]))
    for name, content in {"11-lab-images.conf": _OWN_SETTINGS.encode(), **drop_ins}.items():
        (node.path(blueprint.DROP_INS) / name).write_bytes(content)
    (node.folder / "samples").mkdir()
    for sample in sample_pods():
        shutil.copy(sample, node.folder / "samples")
        if run_samples:
            shutil.copy(sample, node.path(blueprint.MANIFESTS))


def add_threshold(node: LabNode, drop_ins: dict[str, bytes], flags: Sequence[str]) -> None:
    """Without --config an agent has none. A lab on a host's full disk must not be under pressure, though."""
    has_own = any(re.match("--(config|eviction[-_]hard)(=|$)", flag) for flag in flags)
    has_own |= any(re.search(rb"(?m)^[^#\n]*\bevictionHard\b", text) for text in drop_ins.values())
    disk = shutil.disk_usage(node.path(node.options.runtime_folder))
    if not has_own and disk.free > _ROOM_FOR_THRESHOLD * disk.total:
        (node.path(blueprint.DROP_INS) / "00-lab-eviction.conf").write_text(_THRESHOLD)


def start_cluster(node: LabNode) -> tuple[str, list[Problem]]:
    """Returns the path of the administrator's kubeconfig, and what the cluster lacks."""
    cluster = ControlPlane(node)
    cluster.start()
    cluster.start_proxy(node)
    lacks = [*addons.start_storage(cluster), *addons.start_dns(cluster)]
    cluster.start_controllers()
    return cluster.publish(), lacks


def start_agent(node: LabNode, flags: Sequence[str]) -> Process:
    # From our own working directory, so that relative paths in the flags mean what the user meant.
    directory = Path.cwd() if node.path(Path.cwd()).is_dir() else Path("/")
    agent = (sys.executable, "-Pm", "nodeagent", "--config-dir", blueprint.DROP_INS)
    return node.spawn("env", f"--chdir={directory}", *agent, "--socket", blueprint.AGENT_SOCKET, *flags)


def publish(node: LabNode, agent: Process, kubeconfig: str, lacks: Sequence[Problem]) -> Directions:
    """Waits until the agent answers, then gives it a socket and ports on the host."""
    settings = _wait_for_settings(node, agent)
    urls, warnings = {}, list(lacks)
    runtime_socket = str(node.path(node.options.runtime_socket))
    for setting, scheme in _SERVERS.items():
        port = settings.get(setting, 0)
        if port and scheme == "https" and _trusts_anyone(node, port):
            message = f"port {port} is not published: it would give every user of this machine root"
            warnings.append(Problem(message, "Turn anonymous access off, or use the socket."))
        elif port:
            urls[setting] = f"{scheme}://{ports.LOOPBACK}:{node.publish(port, preferred=port)}"
    return Directions(
        manifests=str(node.path(blueprint.MANIFESTS)),
        drop_ins=str(node.path(blueprint.DROP_INS)),
        samples=str(node.folder / "samples"),
        socket=str(_link_socket(node)),
        runtime_socket=runtime_socket,
        containerd_socket=runtime_socket if node.options.runtime == "containerd" else "",
        agent_pid=agent.pid or 0,
        kubeconfig=kubeconfig,
        urls=urls,
        warnings=tuple(warnings),
    )


def _get(peer: socket.socket, path: str) -> tuple[int, bytes]:
    with closing(http.client.HTTPConnection(blueprint.HOSTNAME)) as connection:
        connection.sock = peer
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()


def _wait_for_settings(node: LabNode, agent: Process) -> dict[str, int]:
    deadline = time.monotonic() + _START_SECONDS
    while agent.poll() is None:
        with socket.socket(socket.AF_UNIX) as peer, suppress(OSError, http.client.HTTPException):
            peer.settimeout(_START_SECONDS)
            peer.connect(str(node.path(blueprint.AGENT_SOCKET)))
            status, body = _get(peer, "/configz")
            if status == http.client.OK:
                return dict(json.loads(body)["kubeletconfig"])
        if time.monotonic() > deadline:
            raise Refusal(Problem(f"the agent did not answer within {_START_SECONDS} s"))
        time.sleep(0.05)
    raise Refusal(Problem(f"the agent exited with status {agent.poll()} before it was ready"))


def _trusts_anyone(node: LabNode, port: int) -> bool:
    """Whether a caller without credentials gets more than metrics."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        status, _ = _get(context.wrap_socket(ports.connect(node.pid, port, timeout=30)), "/pods")
    except (OSError, http.client.HTTPException) as error:
        remedy = "A lab publishes from its loopback: leave 'address' at 0.0.0.0, or set it to 127.0.0.1."
        raise Refusal(Problem(f"cannot reach the agent's port {port}: {error}", remedy)) from error
    return status not in (http.client.UNAUTHORIZED, http.client.FORBIDDEN)


def _link_socket(node: LabNode) -> Path:
    number = 1
    while True:
        link = Path(user_run_dir(), "lab.sock" if number == 1 else f"lab-{number}.sock")
        try:
            node.link(link, blueprint.AGENT_SOCKET)
        except FileExistsError:
            number += 1
        else:
            return link
