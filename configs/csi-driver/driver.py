#!/usr/bin/env python3
"""A CSI driver whose volumes are files on loop devices. It refuses any call that CSI forbids at that moment.

Copy this folder, `pip install grpcio protobuf`, and run it as root on the node. It registers itself, with
nodeagent or the kubelet. It has no controller: a volume is made when it is first used, with the bytes that
its attribute `size` gives. Each call is printed as a line of JSON, without its secrets.
"""

import argparse
import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import csi_pb2 as csi
import csi_pb2_grpc
import grpc
import pluginregistration_pb2 as registration
import pluginregistration_pb2_grpc
from google.protobuf.json_format import MessageToDict
from grpc import StatusCode
from loop_volume import LoopVolume, Refused

CAPABILITIES = "STAGE_UNSTAGE_VOLUME,GET_VOLUME_STATS,EXPAND_VOLUME,SINGLE_NODE_MULTI_WRITER"
TOKENS = "csi.storage.k8s.io/serviceAccount.tokens"
REQUIRED = {
    "NodeStageVolume": ("staging_target_path", "volume_capability"),
    "NodePublishVolume": ("target_path", "volume_capability"),
    "NodeExpandVolume": ("volume_path",),
    "NodeGetVolumeStats": ("volume_path",),
    "NodeUnpublishVolume": ("target_path",),
    "NodeUnstageVolume": ("staging_target_path",),
}
NEEDS = {
    "NodeStageVolume": "STAGE_UNSTAGE_VOLUME",
    "NodeUnstageVolume": "STAGE_UNSTAGE_VOLUME",
    "NodeExpandVolume": "EXPAND_VOLUME",
    "NodeGetVolumeStats": "GET_VOLUME_STATS",
}


class Driver(
    csi_pb2_grpc.IdentityServicer,
    csi_pb2_grpc.NodeServicer,
    pluginregistration_pb2_grpc.RegistrationServicer,
):
    def __init__(self, options, endpoint):
        self._options, self._endpoint = options, endpoint
        self._busy, self._lock = set(), threading.Lock()

    def GetInfo(self, request, context):
        return registration.PluginInfo(
            type="CSIPlugin", name=self._options.name, endpoint=self._endpoint, supported_versions=["1.0.0"]
        )

    def NotifyRegistrationStatus(self, request, context):
        self._print({"call": "NotifyRegistrationStatus", "code": "OK", "request": MessageToDict(request)})
        return registration.RegistrationStatusResponse()

    def GetPluginInfo(self, request, context):
        return csi.GetPluginInfoResponse(name=self._options.name, vendor_version="1")

    def NodeGetInfo(self, request, context):
        node = self._options.node_id
        topology = csi.Topology(segments={f"{self._options.name}/node": node})
        return csi.NodeGetInfoResponse(node_id=node, max_volumes_per_node=64, accessible_topology=topology)

    def NodeGetCapabilities(self, request, context):
        return csi.NodeGetCapabilitiesResponse(
            capabilities=[{"rpc": {"type": name}} for name in self._options.capabilities]
        )

    def NodeStageVolume(self, request, context):
        with self._serving("NodeStageVolume", request, context) as volume:
            volume.stage(request)
        return csi.NodeStageVolumeResponse()

    def NodePublishVolume(self, request, context):
        with self._serving("NodePublishVolume", request, context) as volume:
            volume.publish(request, is_staged="STAGE_UNSTAGE_VOLUME" in self._options.capabilities)
        return csi.NodePublishVolumeResponse()

    def NodeExpandVolume(self, request, context):
        with self._serving("NodeExpandVolume", request, context) as volume:
            return csi.NodeExpandVolumeResponse(capacity_bytes=volume.expand(request))

    def NodeGetVolumeStats(self, request, context):
        with self._serving("NodeGetVolumeStats", request, context) as volume:
            return csi.NodeGetVolumeStatsResponse(usage=volume.usage(request.volume_path))

    def NodeUnpublishVolume(self, request, context):
        with self._serving("NodeUnpublishVolume", request, context) as volume:
            volume.unpublish(request.target_path)
        return csi.NodeUnpublishVolumeResponse()

    def NodeUnstageVolume(self, request, context):
        with self._serving("NodeUnstageVolume", request, context) as volume:
            volume.unstage(request.staging_target_path)
        return csi.NodeUnstageVolumeResponse()

    @contextmanager
    def _serving(self, call, request, context):
        entry = {"call": call, "code": "OK", "request": without_secrets(request)}
        try:
            self._check(call, request)
            with self._turn(request.volume_id, is_read_only=call == "NodeGetVolumeStats"):
                self._misbehave(call, "before", request)
                yield LoopVolume(self._options.data_dir, request.volume_id)
                self._misbehave(call, "after", request)
        except Refused as refusal:
            entry |= {
                "code": refusal.code.name,
                "error": "as asked" if refusal.is_asked_for else str(refusal),
            }
            context.abort(refusal.code, str(refusal))
        except (OSError, subprocess.CalledProcessError) as error:
            entry |= {"code": "INTERNAL", "error": f"{error} {getattr(error, 'stderr', '')}".strip()}
            context.abort(StatusCode.INTERNAL, entry["error"])
        finally:
            self._print(entry)

    def _check(self, call, request):
        has, given = self._options.capabilities, {field.name for field, _ in request.ListFields()}
        if missing := [name for name in ("volume_id", *REQUIRED[call]) if name not in given]:
            raise Refused(StatusCode.INVALID_ARGUMENT, f"{missing[0]} is required")
        if call in NEEDS and NEEDS[call] not in has:
            raise Refused(StatusCode.UNIMPLEMENTED, f"this driver lacks {NEEDS[call]}")
        if "volume_capability" in given:
            asked = request.volume_capability
            if not (asked.WhichOneof("access_type") and asked.access_mode.mode):
                raise Refused(StatusCode.INVALID_ARGUMENT, "the capability needs an access type and a mode")
            is_new_mode = asked.access_mode.mode >= asked.access_mode.SINGLE_NODE_SINGLE_WRITER
            if is_new_mode and "SINGLE_NODE_MULTI_WRITER" not in has:
                raise Refused(StatusCode.INVALID_ARGUMENT, "this driver lacks SINGLE_NODE_MULTI_WRITER")
            if asked.mount.volume_mount_group and "VOLUME_MOUNT_GROUP" not in has:
                raise Refused(StatusCode.INVALID_ARGUMENT, "this driver lacks VOLUME_MOUNT_GROUP")

    @contextmanager
    def _turn(self, volume_id, is_read_only):
        """The kubelet asks for figures at any time, so those need no turn."""
        turn = object() if is_read_only else volume_id
        with self._lock:
            if turn in self._busy:
                raise Refused(StatusCode.ABORTED, "another call for this volume is under way")
            self._busy.add(turn)
        try:
            yield
        finally:
            self._busy.remove(turn)

    def _misbehave(self, call, moment, request):
        """For tests: while the file DATA_DIR/CALL.before or CALL.after holds "hang" or a gRPC code."""
        order = self._options.data_dir / f"{call}.{moment}"
        if read_order(order) == "hang":
            self._print({"call": call, "code": "HANGS", "request": without_secrets(request)})
        while (word := read_order(order)) == "hang":
            time.sleep(0.05)
        if word:  # with the secrets, as a careless driver would
            raise Refused(
                StatusCode[word], f"failing as asked {list(getattr(request, 'secrets', {}).values())}", True
            )

    def _print(self, entry):
        with self._lock:
            print(json.dumps(entry, sort_keys=True), flush=True)


def read_order(path):
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return ""


def without_secrets(request):
    """Each Secret's value gives way to a short digest, and the tokens to their audiences."""
    shown = MessageToDict(request)
    for key, value in shown.get("secrets", {}).items():
        shown["secrets"][key] = hashlib.sha256(value.encode()).hexdigest()[:4]
    if tokens := shown.get("volumeContext", {}).get(TOKENS):
        shown["volumeContext"][TOKENS] = {
            audience: sorted(each) for audience, each in json.loads(tokens).items()
        }
    return shown


def serve(path, driver, *services):
    server = grpc.server(ThreadPoolExecutor(64))
    for add in services:
        add(driver, server)
    path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
    server.add_insecure_port(f"unix:{path}")
    server.start()
    return server


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", default="loop.csi.example")
    parser.add_argument("--node-id", default=socket.gethostname())
    parser.add_argument("--root-dir", type=Path, default="/var/lib/kubelet", help="the node agent's")
    parser.add_argument("--data-dir", type=Path, help="for the volumes (default: beside its socket)")
    parser.add_argument(
        "--capabilities", type=lambda text: list(filter(None, text.split(","))), default=CAPABILITIES
    )
    options = parser.parse_args()
    endpoint = options.root_dir / "plugins" / options.name / "csi.sock"
    registrar = options.root_dir / "plugins_registry" / f"{options.name}-reg.sock"
    options.data_dir = options.data_dir or endpoint.parent / "volumes"
    if os.geteuid() != 0:
        sys.exit("Run this as root.")
    options.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    ended = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: ended.set())
    driver = Driver(options, str(endpoint))
    services = csi_pb2_grpc.add_IdentityServicer_to_server, csi_pb2_grpc.add_NodeServicer_to_server
    servers = [
        serve(endpoint, driver, *services),
        serve(registrar, driver, pluginregistration_pb2_grpc.add_RegistrationServicer_to_server),
    ]
    ended.wait()
    for server in reversed(servers):
        server.stop(1).wait()  # which removes its socket


if __name__ == "__main__":
    main()
