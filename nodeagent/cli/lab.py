"""nodeagent lab: the agent on a throw-away node."""

import argparse
import shlex
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import get_args

import msgspec

from nodeagent.cli.printing import warn
from nodeagent.lab import control_plane, launch, programs
from nodeagent.lab.blueprint import BUSYBOX_IMAGE, Options, RuntimeName
from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.lab.node import LabNode
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.model.quantity import to_units
from nodeagent.server.ui_relay import relayed_page

_SMALLEST_SIZE = 16 << 20
_LARGEST_SIZE = 1 << 40
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _size(text: str) -> int:
    try:
        size = to_units(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not _SMALLEST_SIZE <= size <= _LARGEST_SIZE:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 16Mi and 1Ti; write a size such as 512Mi")
    return size


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nodeagent lab",
        usage="%(prog)s [options] [-- KUBELET_FLAG ...]",
        description="Run the agent on a throw-away node: a private runtime, gone on exit. Needs root.",
        allow_abbrev=False,
    )
    parser.add_argument("--samples", action="store_true", help="run the sample pods")
    parser.add_argument("--cluster", action="store_true", help="make it the node of a Kubernetes cluster")
    parser.add_argument(
        "--runtime", choices=get_args(RuntimeName), default="containerd", help="the container runtime"
    )
    parser.add_argument(
        "--drop-in",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="add a copy of this .conf file",
    )
    sizes = {
        "--image-disk": "give the runtime's directory a disk of its own, such as 512Mi",
        "--node-disk": "the same for /var/lib/kubelet",
        "--snapshot-disk": "the same for containerd's unpacked layers alone",
        "--split-image-disk": "the same for CRI-O's images alone, without the writable layers",
        "--memory": "cap the memory of the whole node",
    }
    for flag, text in sizes.items():
        parser.add_argument(flag, type=_size, default=0, metavar="SIZE", help=text)
    parser.add_argument("--dual-stack", action="store_true", help="give pods IPv6 addresses too")
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    return parser


def _read_drop_ins(paths: list[Path]) -> dict[str, bytes]:
    contents: dict[str, bytes] = {}
    for path in paths:
        if path.suffix != ".conf":
            raise Refusal(Problem("the agent would skip this file", "End its name in .conf.", str(path)))
        if path.name in contents:
            raise Refusal(Problem("another drop-in has the same name", "Rename one of them.", str(path)))
        try:
            contents[path.name] = path.read_bytes()
        except OSError as error:
            raise Refusal(Problem(f"cannot read it: {error.strerror}", source=str(path))) from None
    return contents


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # A second Ctrl-C must not cut the clean-up short. Not SIG_IGN: children would inherit that.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _describe(lab: launch.Directions, page: str) -> str:
    socket = "" if Path(lab.socket).name == "lab.sock" else f" --socket {shlex.quote(lab.socket)}"
    labels = {"port": "Secure port", "readOnlyPort": "Read-only port", "healthzPort": "Health port"}
    facts = {
        "Status page": page,
        "Manifests": lab.manifests,
        "Drop-ins": lab.drop_ins,
        "Socket": lab.socket,
        **{labels[setting]: url for setting, url in lab.urls.items()},
        "Images": f"{BUSYBOX_IMAGE}, {launch.UNUSED_IMAGE}",
    }
    metrics = lab.urls.get("readOnlyPort") or lab.urls.get("port")
    commands = [
        f"cp {shlex.quote(f'{lab.samples}/web.yaml')} {shlex.quote(lab.manifests)}",
        *(f"nodeagent {command}{socket}" for command in ("status", "pods", "images")),
        f"nodeagent ui{socket}    # a new address for the page: each works once",
        *([f"curl -sk {metrics}/metrics/resource"] if metrics else []),
        f"kill -HUP {lab.agent_pid}    # reload the drop-ins",
        f"ctr -a {lab.containerd_socket} -n k8s.io images import IMAGE.tar"
        if lab.containerd_socket
        else f"crictl -r unix://{lab.runtime_socket} ps",
    ]
    if lab.kubeconfig:
        facts["Kubeconfig"] = lab.kubeconfig
        kubectl = shlex.quote(programs.find("kubectl") or "kubectl")
        commands[:0] = [
            f"export KUBECONFIG={shlex.quote(lab.kubeconfig)}",
            f"{kubectl} run hello --image={BUSYBOX_IMAGE} -- sleep 3600",
            f"{kubectl} get nodes,pods",
        ]
    return "\n".join(
        [
            "\nThe lab is up. Ctrl-C ends it and removes everything.\n",
            *(f"  {label:<16}{value}" for label, value in facts.items()),
            "\nTry, as root in another terminal:\n",
            *(f"  {command}" for command in commands),
            "",
        ]
    )


def _check_disks(options: Options) -> None:
    if options.split_image_disk and options.runtime != "cri-o":
        message = "containerd cannot keep images apart from writable layers"
        raise UsageError(Problem(message, "Add --runtime cri-o, or use --image-disk.", "--split-image-disk"))
    if options.snapshot_disk and options.runtime != "containerd":
        remedy = "Use --image-disk or --split-image-disk."
        raise UsageError(Problem("only containerd has a snapshotter", remedy, "--snapshot-disk"))
    if options.split_image_disk and options.image_disk:
        message = "a split keeps writable layers on the node's disk, so nothing is left for this one"
        raise UsageError(Problem(message, "Leave it out, or use --node-disk.", "--image-disk"))
    if options.disks and (problems := programs.disk_obstacles()):
        raise Refusal(*problems)


def _run(arguments: argparse.Namespace, flags: list[str]) -> None:
    drop_ins = _read_drop_ins(arguments.drop_in)
    options = Options(
        **{name: getattr(arguments, name) for name in Options.__struct_fields__ if name in arguments}
    )
    if arguments.cluster and (problems := control_plane.obstacles()):
        raise Refusal(*problems)
    _check_disks(options)
    with LabNode(options) as node:
        launch.furnish(node, drop_ins, arguments.samples)
        launch.add_threshold(node, drop_ins, flags)
        kubeconfig, lacks = launch.start_cluster(node) if arguments.cluster else ("", [])
        joining = ["--kubeconfig", NODE_KUBECONFIG] if kubeconfig else []
        agent = launch.start_agent(node, [*joining, *flags])
        lab = launch.publish(node, agent, kubeconfig, lacks)
        for warning in lab.warnings:
            warn(warning)
        with relayed_page(lab.socket) as page:
            as_json = msgspec.json.encode(msgspec.to_builtins(lab) | {"ui": page}).decode()
            print(as_json if arguments.output == "json" else _describe(lab, page), flush=True)
            status = agent.wait()
        if status:
            raise Refusal(Problem(f"the agent exited with status {status}, so the lab has ended"))


def main(argv: list[str]) -> int:
    divide = argv.index("--") if "--" in argv else len(argv)
    flags = argv[divide + 1 :]
    arguments, unknown = build_parser().parse_known_args(argv[:divide])
    if unknown:
        remedy = "The agent's own flags go after '--'; 'nodeagent lab --help' lists the lab's."
        raise UsageError(Problem(f"unknown option {unknown[0]!r}", remedy))
    if any(flag.partition("=")[0] == "--socket" for flag in flags):
        raise UsageError(Problem("a lab chooses the agent's socket", "Leave the flag out.", "--socket"))
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
            signal.signal(number, _interrupt)
    try:
        _run(arguments, flags)
    except KeyboardInterrupt:
        print("The lab is gone.", file=sys.stderr)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Refusal(Problem(f"the lab failed: {error}")) from error
    return 0
