"""Pod certificates: a new key and a PodCertificateRequest for each projection, and again at each refresh."""

import asyncio
from contextlib import aclosing
from datetime import datetime
from functools import partial
from random import Random

import msgspec
from msgspec import Struct

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import ApiError, retry_backoff
from nodeagent.cluster.api.reflector import sole_item
from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.certificates.signing import KEY_TOOL
from nodeagent.cluster.pods.fetching import StaleWarner, insist, let_pass, segment
from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.host.clock import Clock
from nodeagent.model.node import Node
from nodeagent.pods.references import CertificateKey, CertificateRefused, IssuedCertificate
from nodeagent.waiting import Live

GROUP = "certificates.k8s.io/v1alpha1"
OVERDUE_SECONDS = 600  # after which a running pod is told that its signer does not answer
_REFRESH_JITTER = 10
_SHORTEST_USE = 60  # a clock that is far ahead must not cause a storm of requests
_KEYS_AT_ONCE = 2  # a restart asks for all of them, and each takes a process


class _NewKey(Struct, frozen=True):
    private: str  # PEM
    public: str  # base64, like the proof
    proof: str

    def __repr__(self) -> str:
        return "_NewKey(...)"


class PodCertificates:
    def __init__(
        self, api: ApiClient, node: Live[Node], children: ChildProcesses, clock: Clock, random: Random
    ) -> None:
        self._api, self._node, self._children = api, node, children
        self._clock, self._random = clock, random
        self._making_keys = asyncio.Semaphore(_KEYS_AT_ONCE)

    async def keep(self, need: CertificateKey, cached: StaleWarner) -> None:
        """Until a request is denied or has failed, which is final for the pod."""
        backoff = retry_backoff(self._random, _SHORTEST_USE)
        while True:
            key = await insist(partial(self._make_key, need), cached, self._random)
            name = await insist(partial(self._request, need, key), cached, self._random)
            if not (status := await self._outcome(need, name, cached)):
                await backoff.sleep()
                continue
            if refused := _refusal(status):
                cached.give(refused)
                return
            cached.give(IssuedCertificate(key.private.encode(), status["certificateChain"]))
            backoff.reset()
            left = datetime.fromisoformat(status["beginRefreshAt"]).timestamp() - self._clock.wall()
            await let_pass(self._clock, max(left, _SHORTEST_USE) + self._random.uniform(0, _REFRESH_JITTER))

    async def _make_key(self, need: CertificateKey) -> _NewKey:
        try:
            async with self._making_keys:
                made = await self._children.run_script(KEY_TOOL, "pod-key", need.files.key_type, need.pod_uid)
        except ChildFailed as error:
            raise ApiError(f"cannot make a key: {error}") from None
        return msgspec.json.decode(made, type=_NewKey)

    async def _request(self, need: CertificateKey, key: _NewKey) -> str:
        """Returns its name."""
        accounts = f"/api/v1/namespaces/{need.namespace}/serviceaccounts"
        account, node = await self._api.get(f"{accounts}/{segment(need.account)}"), self._node.value
        # "core/v1" is what the kubelet writes.
        owner = {"apiVersion": "core/v1", "kind": "Pod", "name": need.pod_name, "uid": need.pod_uid}
        request = {
            "apiVersion": GROUP,
            "kind": "PodCertificateRequest",
            "metadata": {"generateName": "req-", "ownerReferences": [owner]},
            "spec": {
                "signerName": need.files.signer_name,
                "podName": need.pod_name,
                "podUID": need.pod_uid,
                "serviceAccountName": need.account,
                "serviceAccountUID": account["metadata"]["uid"],
                "nodeName": node.name,
                "nodeUID": node.uid,
                "maxExpirationSeconds": need.files.max_expiration_seconds,
                "pkixPublicKey": key.public,
                "proofOfPossession": key.proof,
            },
        }
        try:
            return str((await self._api.create(_requests(need), request))["metadata"]["name"])
        except ApiError as error:
            advice = f"; give the API server --runtime-config={GROUP}=true" if error.status == 404 else ""
            raise type(error)(
                f"cannot create a PodCertificateRequest: {error}{advice}", error.status
            ) from None

    async def _outcome(self, need: CertificateKey, name: str, cached: StaleWarner) -> Json | None:
        """The status that the signer has given it, or None if it was deleted first."""
        waits = (
            f'PodCertificateRequest {need.namespace}/{name} waits for the signer "{need.files.signer_name}"'
        )
        cached.explain(waits)
        overdue = asyncio.get_running_loop().call_later(OVERDUE_SECONDS, cached.fail, ApiError(waits))
        # A node may watch only the requests that name it.
        selector = f"spec.nodeName={self._node.value.name},metadata.name={name}"
        try:
            async with aclosing(self._api.watch(_requests(need), selector, cached.fail)) as updates:
                async for update in updates:
                    if not (request := sole_item(update)):
                        break
                    status: Json = request.get("status") or {}
                    if status.get("certificateChain") or _refusal(status):
                        return status
                    cached.explain(waits)
        finally:
            overdue.cancel()
        return None


def _requests(need: CertificateKey) -> str:
    return f"/apis/{GROUP}/namespaces/{need.namespace}/podcertificaterequests"


def _refusal(status: Json) -> CertificateRefused | None:
    for each in status.get("conditions") or ():
        if each["type"] in ("Denied", "Failed"):
            return CertificateRefused(each["type"], each.get("reason", ""), each.get("message", ""))
    return None
