#!/usr/bin/env python3
"""A DRA driver whose devices are /dev/zero under other names, handed out through CDI.

Copy this folder, `pip install grpcio protobuf PyYAML`, and run it as root on the node. It registers itself,
with nodeagent or the kubelet, and publishes a ResourceSlice. Each call is printed as a line of JSON.
"""

import argparse
import json
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dra_pb2 as dra
import dra_pb2_grpc
import drahealth_pb2 as health
import drahealth_pb2_grpc
import grpc
import pluginregistration_pb2 as registration
import pluginregistration_pb2_grpc
from google.protobuf.json_format import MessageToDict
from kube_api import KubeApi

RESOURCE_API = "/apis/resource.k8s.io/v1"
CDI_FOLDER = Path("/var/run/cdi")
SLICE_SECONDS = 2  # between looks at the slice. A real driver watches it
HEALTH_SECONDS = 10  # the node takes a report that is 30 s old for unknown


class Driver(
    dra_pb2_grpc.DRAPluginServicer,
    drahealth_pb2_grpc.DRAResourceHealthServicer,
    pluginregistration_pb2_grpc.RegistrationServicer,
):
    def __init__(self, options, api, folder):
        self._name, self._node, self._api, self._folder = options.name, options.node_name, api, folder
        self._devices = [f"zero-{number}" for number in range(options.devices)]
        self._printing = threading.Lock()
        self.is_registered = False

    def GetInfo(self, request, context):
        endpoint, services = str(self._folder / "dra.sock"), ["v1.DRAPlugin"]
        return registration.PluginInfo(
            type="DRAPlugin", name=self._name, endpoint=endpoint, supported_versions=services
        )

    def NotifyRegistrationStatus(self, request, context):
        self._print(call="NotifyRegistrationStatus", request=MessageToDict(request))
        self.is_registered = request.plugin_registered
        return registration.RegistrationStatusResponse()

    def NodePrepareResources(self, request, context):
        claims = self._each_claim("NodePrepareResources", request, self._prepare)
        return dra.NodePrepareResourcesResponse(claims=claims)

    def NodeUnprepareResources(self, request, context):
        claims = self._each_claim("NodeUnprepareResources", request, self._unprepare)
        return dra.NodeUnprepareResourcesResponse(claims=claims)

    def NodeWatchResources(self, request, context):
        told, due = None, 0
        while context.is_active():
            now = [
                {
                    "device": {"pool_name": self._node, "device_name": name},
                    "health": "UNHEALTHY" if (self._folder / f"{name}.unhealthy").exists() else "HEALTHY",
                }
                for name in self._devices
            ]
            if now != told or time.monotonic() > due:
                told, due = now, time.monotonic() + HEALTH_SECONDS
                yield health.NodeWatchResourcesResponse(devices=now)
            time.sleep(0.2)

    def publish(self):
        """Again and again, since a node agent that starts deletes all slices of its node. Raises OSError."""
        name, slices = f"{self._node}-{self._name}", f"{RESOURCE_API}/resourceslices"
        devices = [
            {
                "name": device,
                "attributes": {"index": {"int": index}},
                "capacity": {"memory": {"value": "1Gi"}},
            }
            for index, device in enumerate(self._devices)
        ]
        # A node may list its own slices, but not ask for one that is missing.
        listed = self._api.call("GET", f"{slices}?fieldSelector=spec.nodeName={self._node}")["items"]
        stored = next((each for each in listed if each["metadata"]["name"] == name), None)
        if stored is None:
            node = self._api.call("GET", f"/api/v1/nodes/{self._node}")
            owner = {"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": node["metadata"]["uid"]}
            pool = {"name": self._node, "generation": 1, "resourceSliceCount": 1}
            spec = {"driver": self._name, "nodeName": self._node, "pool": pool, "devices": devices}
            self._api.call(
                "POST", slices, {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}
            )
        elif stored["spec"].get("devices", []) != devices:
            stored["spec"]["devices"] = devices
            stored["spec"]["pool"]["generation"] += 1
            self._api.call("PUT", f"{slices}/{name}", stored)

    def _prepare(self, claim):
        stored = self._api.call(
            "GET", f"{RESOURCE_API}/namespaces/{claim.namespace}/resourceclaims/{claim.name}"
        )
        if stored["metadata"]["uid"] != claim.uid or "allocation" not in stored["status"]:
            return {"error": "the claim has been replaced, or is not allocated"}
        kind, edits, devices = f"{self._name}/claim", [], []
        for result in stored["status"]["allocation"]["devices"]["results"]:
            if result["driver"] != self._name:
                continue
            device, request = result["device"], result["request"].partition("/")[0]  # less any subrequest
            if result["pool"] != self._node or device not in self._devices:
                return {"error": f"this node has no device {result['pool']}/{device}"}
            name = f"{claim.uid}-{device}"
            added = {
                "env": [f"{device.upper().replace('-', '_')}={request}"],
                "deviceNodes": [{"path": f"/dev/{device}", "hostPath": "/dev/zero"}],
            }
            edits.append({"name": name, "containerEdits": added})
            devices.append(
                dra.Device(
                    request_names=[request],
                    pool_name=self._node,
                    device_name=device,
                    cdi_device_ids=[f"{kind}={name}"],
                )
            )
        draft = self._cdi_file(claim).with_suffix(".draft")  # the runtime reads a .json as soon as it appears
        draft.write_text(json.dumps({"cdiVersion": "0.5.0", "kind": kind, "devices": edits}, indent=2))
        draft.rename(self._cdi_file(claim))
        return {"devices": devices}

    def _unprepare(self, claim):
        self._cdi_file(claim).unlink(missing_ok=True)
        return {}

    def _cdi_file(self, claim):
        return CDI_FOLDER / f"{self._name}-{claim.uid}.json"

    def _each_claim(self, call, request, act):
        """By UID. One claim's failure is part of the answer, and leaves the others be."""
        answers = {}
        for claim in request.claims:
            is_to_fail = (self._folder / f"{claim.name}.{call}.fail").exists()
            try:
                answers[claim.uid] = {"error": "failing as asked"} if is_to_fail else act(claim)
            except OSError as error:
                answers[claim.uid] = {"error": str(error)}
        errors = {uid: answer["error"] for uid, answer in answers.items() if "error" in answer}
        self._print(call=call, request=MessageToDict(request), errors=errors)
        return answers

    def _print(self, **entry):
        with self._printing:
            print(json.dumps(entry, sort_keys=True), flush=True)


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
    parser.add_argument("--name", default="zero.dra.example")
    parser.add_argument("--node-name", default=socket.gethostname().lower())
    parser.add_argument("--devices", type=int, default=8, help="how many (default: 8)")
    parser.add_argument("--root-dir", type=Path, default="/var/lib/kubelet", help="the node agent's")
    parser.add_argument("--kubeconfig", type=Path, default="/etc/kubernetes/kubelet.conf", help="the node's")
    options = parser.parse_args()
    if not 0 <= options.devices <= 128:
        parser.error("--devices: a ResourceSlice holds from 0 to 128")
    if os.geteuid() != 0:
        sys.exit("Run this as root.")
    try:
        api = KubeApi(options.kubeconfig)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot use the kubeconfig {options.kubeconfig}: {error}. Give the node's as --kubeconfig.")
    CDI_FOLDER.mkdir(parents=True, exist_ok=True)
    ended = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: ended.set())
    root = options.root_dir.absolute()
    folder, registrar = (
        root / "plugins" / options.name,
        root / "plugins_registry" / f"{options.name}-reg.sock",
    )
    driver = Driver(options, api, folder)
    services = (
        dra_pb2_grpc.add_DRAPluginServicer_to_server,
        drahealth_pb2_grpc.add_DRAResourceHealthServicer_to_server,
    )
    servers = [
        serve(folder / "dra.sock", driver, *services),
        serve(registrar, driver, pluginregistration_pb2_grpc.add_RegistrationServicer_to_server),
    ]
    while not ended.wait(SLICE_SECONDS if driver.is_registered else 0.1):
        try:
            if driver.is_registered:  # or pods would be sent to a node that cannot prepare their claims
                driver.publish()
        except OSError as error:
            print(f"cannot publish the ResourceSlice yet: {error}", file=sys.stderr)
    for server in reversed(servers):
        server.stop(1).wait()  # which removes its socket


if __name__ == "__main__":
    main()
