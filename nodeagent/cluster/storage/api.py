"""The StorageApi, on an API server. Nothing is watched: a node may only get most of these."""

from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from nodeagent.cluster.api.client import RestClient, typed
from nodeagent.cluster.api.errors import ApiError, Forbidden, NotFound
from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.node.api_node import ApiNode
from nodeagent.cluster.node.reporter import NODES
from nodeagent.cluster.pods.fetching import VOLUMES, claim_path, segment
from nodeagent.cluster.pods.service_accounts import TokenCache
from nodeagent.cluster.storage.csi_node import CsiNodeReporter
from nodeagent.cluster.storage.in_use import VolumesInUseReporter, attached_to
from nodeagent.csi.cluster import (
    ClaimSize,
    ClusterFault,
    CsiDriverSpec,
    NotAttached,
    ResizeOutcome,
    TokenRequest,
)
from nodeagent.host.clock import Clock
from nodeagent.model.event import Subject
from nodeagent.model.pod import SecretRef
from nodeagent.model.quantity import to_units
from nodeagent.model.times import rfc3339
from nodeagent.pods.references import TokenKey

STORAGE = "/apis/storage.k8s.io/v1"
_NODES_TURN = ("NodeResizePending", "NodeResizeInProgress")
_RESIZE_CONDITIONS = ("Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError")
_NO_NODE_EXPANSION = "volume.kubernetes.io/node-expansion-not-required"


class ApiStorageClient:
    def __init__(
        self, api: RestClient, node: str, drivers: CsiNodeReporter, in_use: VolumesInUseReporter, clock: Clock
    ) -> None:
        self._api, self._node, self._clock, self._tokens = api, node, clock, TokenCache(api, clock)
        self.announce, self.withdraw = drivers.announce, drivers.withdraw
        self.held, self.iscsi_held, self.attached = in_use.held, in_use.iscsi_held, in_use.attached

    async def driver_spec(self, driver: str) -> CsiDriverSpec:
        with _failing("cannot get its CSIDriver"), suppress(NotFound):
            return typed((await self._api.get(f"{STORAGE}/csidrivers/{driver}"))["spec"], CsiDriverSpec)
        return CsiDriverSpec()

    async def publish_context(self, name: str, attachment: str) -> Mapping[str, str]:
        found: Json = {}
        with _failing(f"cannot get the VolumeAttachment {attachment}"), suppress(NotFound, Forbidden):
            found = await self._api.get(
                f"{STORAGE}/volumeattachments/{attachment}"
            )  # Forbidden: it is not there
        status = found.get("status") or {}
        if not found:
            raise NotAttached(f"the controller manager has not made the VolumeAttachment {attachment}")
        if found["metadata"].get("deletionTimestamp"):
            raise NotAttached(f"the VolumeAttachment {attachment} is being deleted")
        if not status.get("attached"):
            said = (status.get("attachError") or {}).get("message")
            raise NotAttached(
                said or f"the driver's attacher has not answered the VolumeAttachment {attachment}"
            )
        if await self.is_attached(name):
            return dict(status.get("attachmentMetadata") or {})
        raise NotAttached("the Node does not list it in both volumesInUse and volumesAttached")

    async def is_attached(self, name: str) -> bool:
        with _failing("cannot get the Node"):  # the watch may show a time before a detach began
            return name in self.attached.value and name in attached_to(
                await self._api.get(f"{NODES}/{self._node}", ApiNode)
            )

    async def secret(self, reference: SecretRef, failure: str = "") -> Mapping[str, str]:
        namespace, name = reference.namespace, reference.name
        with _failing(
            failure
            or f"kubernetes.io/csi: failed to find the secret {name} in the namespace {namespace} with error"
        ):
            found = await self._api.get(f"/api/v1/namespaces/{segment(namespace)}/secrets/{segment(name)}")
        try:
            return {key: b64decode(value or "").decode() for key, value in (found.get("data") or {}).items()}
        except UnicodeError:
            raise ClusterFault(
                f"{failure}: a value is not UTF-8 text"
                if failure
                else "a value is not UTF-8 text, which is all that CSI can carry; encode it"
            ) from None

    async def token(self, pod: Subject, account: str, request: TokenRequest) -> tuple[str, str]:
        key = TokenKey(
            pod.namespace, account, pod.name, pod.uid, request.audience, request.expiration_seconds
        )
        with _failing(f"cannot get {key}"):
            token = await self._tokens.get(key)
        return token.text, token.expires

    async def claim_size(self, namespace: str, name: str) -> ClaimSize:
        with _failing(f"cannot get the claim {namespace}/{name}"):
            return _size_of(await self._api.get(claim_path(namespace, name)))

    async def volume_size(self, name: str) -> str:
        with _failing("cannot get its PersistentVolume"):
            return str((await self._api.get(f"{VOLUMES}/{name}"))["spec"]["capacity"]["storage"])

    async def mark_resize(
        self, claim: ClaimSize, outcome: ResizeOutcome, size: str, error: str = ""
    ) -> ClaimSize:
        status: Json = {}
        if outcome == "done":
            status["capacity"] = {"storage": size}
            status["conditions"] = [{"type": kind, "$patch": "delete"} for kind in _RESIZE_CONDITIONS]
        elif error:
            condition = {
                "type": "NodeResizeError",
                "status": "True",
                "message": f"failed to expand pvc with {error}",
            }
            status["conditions"] = [condition | {"lastTransitionTime": rfc3339(self._clock.wall())}]
        if outcome != "failed":
            state = {"begun": "NodeResizeInProgress", "infeasible": "NodeResizeInfeasible"}.get(outcome)
            status["allocatedResourceStatuses"] = {"storage": state} if state else None
        path, patch = claim_path(claim.claim.namespace, claim.claim.name), {"status": status}
        with _failing("cannot write the status of its claim"):
            return _size_of(
                await self._api.patch(
                    f"{path}/status", {"metadata": {"resourceVersion": claim.version}} | patch
                )
            )


def _size_of(claim: Json) -> ClaimSize:
    metadata, status = claim["metadata"], claim.get("status") or {}
    state = (status.get("allocatedResourceStatuses") or {}).get("storage")
    # A resizer from before Kubernetes 1.32 sets only the condition.
    is_pending = any(each.get("type") == "FileSystemResizePending" for each in status.get("conditions") or ())
    is_shared = "ReadWriteMany" in claim["spec"].get("accessModes", ())
    return ClaimSize(
        Subject("PersistentVolumeClaim", metadata["name"], metadata["namespace"], metadata["uid"]),
        metadata["resourceVersion"],
        to_units((status.get("capacity") or {}).get("storage", 0)),
        awaits_node=state in _NODES_TURN if state else is_pending,
        is_shared=is_shared and not state and _NO_NODE_EXPANSION not in (metadata.get("annotations") or {}),
    )


@contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise ClusterFault(f"{what}: {error}") from None
