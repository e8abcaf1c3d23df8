"""Has the cluster sign a certificate for this node."""

import asyncio
import base64
import contextlib
import os
from collections.abc import Sequence
from random import Random

import msgspec
from msgspec import Struct

from nodeagent.backoff import Backoff
from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import ApiError
from nodeagent.cluster.api.reflector import sole_item
from nodeagent.cluster.api.seam import Json
from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.problem import Refusal

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_APPROVAL_SECONDS = 15 * 60
_CLOCK_CHECK_SECONDS = 3600  # expiry is in wall time, which may jump
KEY_TOOL = os.path.join(os.path.dirname(__file__), "signing_request.py")


class NotSigned(Exception):
    pass


SIGNING_FAILURES = (NotSigned, ApiError, ChildFailed, Refusal, OSError)


class Validity(Struct, frozen=True):
    begins: float
    ends: float
    names: Sequence[str] = ()  # of a server


class CertificateSigning:
    def __init__(
        self, node_name: str, children: ChildProcesses, clock: Clock, random: Random, journal: Journal
    ) -> None:
        self._node_name, self._children, self._journal = node_name, children, journal
        self._clock, self._random = clock, random

    def backoff(self, first: float) -> Backoff:
        """For asking again."""
        return Backoff(first, 16 * first, self._random)

    async def wait_for_renewal(self, validity: Validity) -> None:
        """Until 70 to 90 % of it has passed, so that nodes that joined together do not renew together."""
        due = validity.begins + (validity.ends - validity.begins) * self._random.uniform(0.7, 0.9)
        while (remaining := due - self._clock.wall()) > 0:
            await asyncio.sleep(min(remaining, _CLOCK_CHECK_SECONDS))

    async def validity_of(self, pem: bytes) -> Validity | None:
        """None if it holds no certificate."""
        found = pem and msgspec.json.decode(await self._children.run_script(KEY_TOOL, "read", stdin=pem))
        return Validity(*found) if found else None

    async def obtain_pair(self, api: ApiClient, server_names: Sequence[str]) -> bytes:
        """A certificate and its new key: for serving under these names or, with none, to call as the node."""
        user = f"system:node:{self._node_name}"
        made = msgspec.json.decode(await self._children.run_script(KEY_TOOL, "request", user, *server_names))
        signer = f"kubernetes.io/{'kubelet-serving' if server_names else 'kube-apiserver-client-kubelet'}"
        usages = ["key encipherment", "server auth"] if server_names else ["client auth"]
        spec = {
            "request": base64.b64encode(made["request"].encode()).decode(),
            "signerName": signer,
            "usages": ["digital signature", *usages],
        }
        request = await api.create(REQUESTS, {"metadata": {"generateName": "csr-"}, "spec": spec})
        name = request["metadata"]["name"]
        advice = f"Unless a controller approves it, run: kubectl certificate approve {name}"
        self._journal.normal(NODE, "CertificateRequested", f"Asked {signer} for a certificate. {advice}")
        try:
            async with asyncio.timeout(_APPROVAL_SECONDS):
                certificate = await _wait_for_certificate(api, name)
        except TimeoutError:
            raise NotSigned(f"{name} was not signed within {_APPROVAL_SECONDS // 60} minutes") from None
        if not await self.validity_of(certificate):
            raise NotSigned(f"the answer to {name} holds no certificate")
        return certificate.rstrip() + b"\n" + str(made["key"]).encode()


async def _wait_for_certificate(api: ApiClient, name: str) -> bytes:
    def give_up_if_refused(error: ApiError) -> None:
        if error.status in (401, 403):
            raise error

    async with contextlib.aclosing(
        api.watch(REQUESTS, f"metadata.name={name}", give_up_if_refused)
    ) as updates:
        async for update in updates:
            if not (request := sole_item(update)):
                break
            if certificate := _outcome(name, request.get("status") or {}):
                return certificate
    raise NotSigned(f"{name} was deleted")


def _outcome(name: str, status: Json) -> bytes:
    for condition in status.get("conditions") or ():
        if condition["type"] in ("Denied", "Failed"):
            raise NotSigned(f"{name} is {condition['type']}: {condition.get('message', 'no reason given')}")
    return base64.b64decode(status.get("certificate") or "")
