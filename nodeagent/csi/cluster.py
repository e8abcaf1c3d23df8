"""What CSI and iSCSI volumes need from the cluster."""

from collections.abc import Mapping
from typing import Literal, Protocol

from msgspec import Struct

from nodeagent.model.event import Subject
from nodeagent.model.pod import SecretRef
from nodeagent.waiting import Live

NAME_PREFIX = "kubernetes.io/csi/"  # of a volume in the Node's status
ISCSI_PREFIX = "kubernetes.io/iscsi/"

ResizeOutcome = Literal["begun", "done", "failed", "infeasible"]


class ClusterFault(Exception):
    """The text says what could not be read or written."""


class NotAttached(Exception):
    """No fault: attaching takes time, and the controller tells of its failures."""


class TokenRequest(Struct, frozen=True, rename="camel"):
    audience: str = ""
    expiration_seconds: int = 3600


class CsiDriverSpec(Struct, frozen=True, rename="camel"):
    """The defaults hold for a driver that has no CSIDriver object."""

    attach_required: bool = True
    pod_info_on_mount: bool = False
    requires_republish: bool = False
    fs_group_policy: str = "ReadWriteOnceWithFSType"
    token_requests: tuple[TokenRequest, ...] = ()
    volume_lifecycle_modes: tuple[str, ...] = ()


class CsiNodeInfo(Struct, frozen=True):
    node_id: str
    max_volumes: int
    topology: dict[str, str]


class ClaimSize(Struct, frozen=True):
    claim: Subject
    version: str
    capacity: int
    awaits_node: bool  # the resizer has done its part
    is_shared: bool  # another node may finish an expansion that this one must follow


class VolumesHeld(Struct, frozen=True):
    """By their names in the Node's status."""

    attachable: frozenset[str] = frozenset()
    uncertain: frozenset[str] = frozenset()  # found on disk: these stay in volumesInUse if they are there
    is_complete: bool = False  # until then, no name leaves


class StorageApi(Protocol):
    """Each call may raise ClusterFault."""

    held: Live[VolumesHeld]  # for the volume manager to set
    iscsi_held: Live[VolumesHeld]
    attached: Live[frozenset[str]]  # those that the Node shows as both in use and attached

    async def announce(self, driver: str, info: CsiNodeInfo) -> None:
        """Raises only if the cluster will not have it. Through an outage it goes on in the background."""

    def withdraw(self, driver: str) -> None: ...

    async def driver_spec(self, driver: str) -> CsiDriverSpec: ...

    async def publish_context(self, name: str, attachment: str) -> Mapping[str, str]:
        """Raises NotAttached until the volume is safe to use."""

    async def is_attached(self, name: str) -> bool:
        """As `attached`, and confirmed by the API server."""

    async def secret(self, reference: SecretRef, failure: str = "") -> Mapping[str, str]:
        """`failure` opens the text of a fault, in the place of CSI's words."""

    async def token(self, pod: Subject, account: str, request: TokenRequest) -> tuple[str, str]:
        """With the time at which it expires."""

    async def claim_size(self, namespace: str, name: str) -> ClaimSize: ...

    async def volume_size(self, name: str) -> str:
        """A quantity."""

    async def mark_resize(
        self, claim: ClaimSize, outcome: ResizeOutcome, size: str, error: str = ""
    ) -> ClaimSize:
        """Fails if the claim has changed since it was read."""
