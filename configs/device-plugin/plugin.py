#!/usr/bin/env python3
"""A device plugin that offers four of example.com/zero: /dev/zero under other names, handed out through CDI.

Copy this folder, `pip install grpcio protobuf`, and run it as root on the node. It works with nodeagent
and with the kubelet.
"""

import argparse
import json
import logging
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deviceplugin_pb2 as api
import deviceplugin_pb2_grpc as rpc
import grpc

RESOURCE = "example.com/zero"  # also its CDI kind
DEVICES = [f"zero{number}" for number in range(4)]
SOCKET = "example-zero.sock"
CDI_FILE = Path("/var/run/cdi/example.com-zero.json")


class Plugin(rpc.DevicePluginServicer):
    def __init__(self, numa_nodes):
        self.devices = [api.Device(ID=name, health="Healthy") for name in DEVICES]
        for device, node in zip(self.devices, numa_nodes, strict=False):
            device.topology.nodes.add(ID=node)

    def GetDevicePluginOptions(self, request, context):
        return api.DevicePluginOptions()

    def ListAndWatch(self, request, context):
        ended = threading.Event()
        if context.add_callback(ended.set):
            yield api.ListAndWatchResponse(devices=self.devices)
            ended.wait()  # a real plugin yields the whole list again whenever a device's health changes

    def Allocate(self, request, context):
        response = api.AllocateResponse()
        for container in request.container_requests:
            response.container_responses.add(
                envs={"ZERO_DEVICES": ",".join(container.devices_ids)},
                cdi_devices=[api.CDIDevice(name=f"{RESOURCE}={name}") for name in container.devices_ids],
            )
        return response


def write_cdi_file():
    """It tells the container runtime what each CDI name stands for."""
    devices = [
        {"name": name, "containerEdits": {"deviceNodes": [{"path": f"/dev/{name}", "hostPath": "/dev/zero"}]}}
        for name in DEVICES
    ]
    CDI_FILE.parent.mkdir(parents=True, exist_ok=True)
    CDI_FILE.write_text(json.dumps({"cdiVersion": "0.5.0", "kind": RESOURCE, "devices": devices}, indent=2))


def serve_until_the_node_restarts(plugin, folder):
    server = grpc.server(ThreadPoolExecutor())
    rpc.add_DevicePluginServicer_to_server(plugin, server)
    server.add_insecure_port(f"unix:{folder / SOCKET}")
    server.start()
    try:
        with grpc.insecure_channel(f"unix:{folder / 'kubelet.sock'}") as channel:
            request = api.RegisterRequest(version="v1beta1", endpoint=SOCKET, resource_name=RESOURCE)
            rpc.RegistrationStub(channel).Register(request, timeout=15)
        logging.info("registered %s", RESOURCE)
        while (folder / SOCKET).exists():  # a node agent that starts removes every socket in the folder
            time.sleep(0.5)
    except grpc.RpcError as error:
        logging.warning("cannot register yet: %s", error.details())
        time.sleep(1)
    finally:
        server.stop(None).wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root-dir", type=Path, default="/var/lib/kubelet", help="the node agent's")
    parser.add_argument(
        "--numa-nodes", type=int, nargs=len(DEVICES), default=(), metavar="N", help="that of each device"
    )
    options = parser.parse_args()
    folder = options.root_dir / "device-plugins"
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit())
    try:
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        write_cdi_file()
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}. Run this as root.")
    while True:
        serve_until_the_node_restarts(Plugin(options.numa_nodes), folder)


if __name__ == "__main__":
    main()
