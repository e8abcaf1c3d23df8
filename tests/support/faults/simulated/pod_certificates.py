"""Pods with a podCertificate, and their signer. A key is a serial number, which its certificate names."""

import asyncio
import itertools
import json

from nodeagent.host.children import ChildFailed
from nodeagent.model.times import rfc3339
from tests.support.faults.simulated.feature import Feature
from tests.support.faults.simulated.loop import outside
from tests.support.faults.simulated.storage import SECRET
from tests.support.faults.simulated.workload import NAMESPACE

_REQUESTS = "/apis/certificates.k8s.io/v1alpha1/namespaces/default/podcertificaterequests"
_SOURCE = {
    "signerName": "example.com/pods",
    "keyType": "ED25519",
    "keyPath": "key",
    "certificateChainPath": "chain",
}


class PodCertificates(Feature):
    def __init__(self, node):
        self._node, self._api, self._files = node, node.api, node.host.files
        self._serials, self._signing = itertools.count(), None
        self._made_by = {}  # by key: the agent's process
        node.turn_on("PodCertificateRequest")
        node.children.installed["signing_request.py"] = self._make_key
        self._api.create(f"{NAMESPACE}/serviceaccounts", {"metadata": {"name": "default"}})

    def boot(self):
        self._signing = self._signing or outside(self._keep_signing())

    def add_to(self, pod):
        if not pod.is_static and self._node.chance.random() < 0.7:
            pod.add_volume("identity", {"projected": {"sources": [{"podCertificate": _SOURCE}]}})
            self._node.injector.aim("certificate")

    def check_start(self, run, pod):
        if (folder := _folder_of(run)) and (fault := self._fault(run, folder)):
            self._node.fail(f"{self._node.describe(run.id)} is started, and {fault}")

    def unsettled(self):
        for run in self._node.safety.running():
            if not (folder := _folder_of(run)):
                continue
            if fault := self._fault(run, folder):
                self._node.fail(f"{self._node.describe(run.id)} runs, and {fault}")
            elif self._made_by[self._files.read(f"{folder}/key").decode()] is not self._node.process:
                yield f"the certificate of {self._node.describe(run.id)} is from before the agent's start"

    def _fault(self, run, folder):
        if self._node.host.mounts.filesystem_at(folder) != "tmpfs":
            return "its key is on the disk"
        if not all(self._files.info(f"{folder}/{name}") for name in ("key", "chain")):
            return "it lacks its key or its certificate"
        key, chain = (self._files.read(f"{folder}/{name}").decode() for name in ("key", "chain"))
        if chain != _certificate(key.removeprefix(SECRET), run.sandbox.config.uid):
            return f"its certificate is not for its key and pod: {key}, {chain}"
        return ""

    async def _make_key(self, *_):
        await asyncio.sleep(self._node.latency())
        if self._node.injector.strikes("children", "key"):
            raise ChildFailed("it was killed")
        serial = str(next(self._serials))
        self._made_by[key := SECRET + serial] = self._node.process
        return json.dumps({"private": key, "public": serial, "proof": ""}).encode()

    async def _keep_signing(self):
        while True:
            await asyncio.sleep(0.7)
            for request in self._api.items(_REQUESTS):
                if not request.get("status"):
                    self._answer(request, f"{_REQUESTS}/{request['metadata']['name']}")

    def _answer(self, request, path):
        node, spec = self._node, request["spec"]
        if node.injector.strikes("signer", "sign"):
            self._api.delete(path)
            return
        node.note("signer", "issues", spec["pkixPublicKey"], "to", spec["podName"])
        status = {
            "certificateChain": _certificate(spec["pkixPublicKey"], spec["podUID"]),
            "beginRefreshAt": rfc3339(node.clock.wall()),
        }
        self._api.replace(f"{path}/status", request | {"status": status})


def _certificate(public_key, pod_uid):
    return f"-----BEGIN CERTIFICATE-----\n{public_key}/{pod_uid}\n-----END CERTIFICATE-----\n"


def _folder_of(run):
    return next((mount.host_path for mount in run.config.mounts if mount.container_path == "/identity"), "")
