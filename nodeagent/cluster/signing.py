"""Has the cluster sign a certificate for this node."""

import asyncio
import base64
import contextlib
import os
import random
import sys
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from nodeagent.cluster.api import ApiClient, Json
from nodeagent.cluster.child import ChildFailed, output_of
from nodeagent.cluster.errors import ApiError
from nodeagent.cluster.watching import sole_item
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.problem import Refusal

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_APPROVAL_SECONDS = 15 * 60
_CLOCK_CHECK_SECONDS = 3600  # expiry is in wall time, which may jump
_TOOL = os.path.join(os.path.dirname(__file__), "signing_request.py")


class NotSigned(Exception):
    pass


SIGNING_FAILURES = (NotSigned, ApiError, ChildFailed, Refusal, OSError)


class Validity(Struct, frozen=True):
    begins: float
    ends: float
    names: Sequence[str] = ()  # of a server

    async def wait_for_renewal(self, clock: Clock) -> None:
        """Until 70 to 90 % of it has passed, so that nodes that joined together do not renew together."""
        due = self.begins + (self.ends - self.begins) * random.uniform(0.7, 0.9)
        while (remaining := due - clock.wall()) > 0:
            await asyncio.sleep(min(remaining, _CLOCK_CHECK_SECONDS))


async def validity_of(pem: bytes) -> Validity | None:
    """None if it holds no certificate."""
    found = await _tool("read", stdin=pem) if pem else None
    return Validity(*found) if found else None


async def obtain_pair(api: ApiClient, node_name: str, server_names: Sequence[str], journal: Journal) -> bytes:
    """A certificate and its new key: for serving under these names or, with none, for calling as the node."""
    made = await _tool("request", f"system:node:{node_name}", *server_names)
    signer = "kubelet-serving" if server_names else "kube-apiserver-client-kubelet"
    usages = ["key encipherment", "server auth"] if server_names else ["client auth"]
    spec = {
        "request": base64.b64encode(made["request"].encode()).decode(),
        "signerName": f"kubernetes.io/{signer}",
        "usages": ["digital signature", *usages],
    }
    name = (await api.create(REQUESTS, {"metadata": {"generateName": "csr-"}, "spec": spec}))["metadata"][
        "name"
    ]
    advice = f"Unless a controller approves it, run: kubectl certificate approve {name}"
    journal.normal(NODE, "CertificateRequested", f"Asked kubernetes.io/{signer} for a certificate. {advice}")
    try:
        async with asyncio.timeout(_APPROVAL_SECONDS):
            certificate = await _wait_for_certificate(api, name)
    except TimeoutError:
        raise NotSigned(f"{name} was not signed within {_APPROVAL_SECONDS // 60} minutes") from None
    if not await validity_of(certificate):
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


async def _tool(*arguments: str, stdin: bytes = b"") -> Any:
    # -P: the working directory must not supply code to a process that runs as root.
    return msgspec.json.decode(await output_of((sys.executable, "-P", _TOOL, *arguments), stdin, {}))
