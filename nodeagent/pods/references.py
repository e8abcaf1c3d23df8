"""What pods need from the cluster, and what is known of it at one moment."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, Literal, NoReturn, TypeVar

from msgspec import Struct

from nodeagent.model.pod import (
    CsiSource,
    HostPath,
    IscsiSource,
    NfsSource,
    NodeSelector,
    Pod,
    PodCertificateFiles,
    Reference,
    TokenFile,
    TrustBundleFile,
    Volume,
)
from nodeagent.model.retry import EndedBackoff
from nodeagent.pods.hooks import PodHook

R = TypeVar("R", bound=Reference)

Refresh = Callable[[Pod], Awaitable[bool]]
DataKind = Literal["configmap", "secret"]


class ReferenceMissing(ValueError):
    """The cluster does not have what the pod refers to."""


class NotAnswered(ReferenceMissing):
    """The cluster has not said whether it has it."""


class DataKey(Struct, frozen=True):
    kind: DataKind
    namespace: str
    name: str

    def __str__(self) -> str:
        return f'{self.kind} "{self.name}"'


class TokenKey(Struct, frozen=True):
    namespace: str
    account: str
    pod_name: str
    pod_uid: str
    audience: str
    seconds: int

    @classmethod
    def of(cls, pod: Pod, file: TokenFile) -> "TokenKey":
        account, metadata = pod.spec.service_account_name, pod.metadata
        return cls(
            metadata.namespace, account, metadata.name, pod.uid, file.audience, file.expiration_seconds
        )

    def __str__(self) -> str:
        return f'a token for service account "{self.account}"'


class ClaimKey(Struct, frozen=True):
    namespace: str
    name: str
    owner: tuple[str, str] | None = None  # of an ephemeral volume's: the pod's name and UID

    @classmethod
    def of(cls, pod: Pod, volume: Volume) -> "ClaimKey":
        name = pod.metadata.name
        return cls(
            pod.metadata.namespace, volume.claim_of(name), (name, pod.uid) if volume.ephemeral else None
        )

    def __str__(self) -> str:
        return f'claim "{self.name}"'


class TrustBundleKey(Struct, frozen=True):
    name: str
    signer: str

    def __str__(self) -> str:
        return f'ClusterTrustBundle "{self.name}"' if self.name else f'ClusterTrustBundles of "{self.signer}"'


class CertificateKey(Struct, frozen=True):
    namespace: str
    account: str
    pod_name: str
    pod_uid: str
    volume: str
    index: int  # among its sources: each has a key of its own
    files: PodCertificateFiles

    @classmethod
    def of(cls, pod: Pod, volume: Volume, index: int, files: PodCertificateFiles) -> "CertificateKey":
        account, metadata = pod.spec.service_account_name, pod.metadata
        return cls(metadata.namespace, account, metadata.name, pod.uid, volume.name, index, files)

    def __str__(self) -> str:
        return f'a certificate from "{self.files.signer_name}"'


ObjectKey = DataKey | TokenKey | ClaimKey | TrustBundleKey | CertificateKey


class Data(Struct, frozen=True, rename="camel"):
    """A ConfigMap or a Secret."""

    data: dict[str, bytes] = {}
    binary_data: dict[str, bytes] = {}  # for files, never for variables
    type: str = ""
    uid: str = ""

    def __repr__(self) -> str:
        return "Data(...)"


class BoundVolume(Struct, frozen=True):
    """The PersistentVolume behind a claim."""

    name: str
    type: str  # the field of its spec that says what it is
    place: HostPath | None  # None unless it is hostPath or local
    is_block: bool
    is_exclusive: bool
    nodes: NodeSelector | None
    csi: CsiSource | None = None
    nfs: NfsSource | None = None
    iscsi: IscsiSource | None = None
    access_modes: tuple[str, ...] = ("ReadWriteOnce",)
    mount_options: tuple[str, ...] = ()
    is_claim_deleted: bool = False
    gid: str = ""  # its annotation pv.beta.kubernetes.io/gid


class TrustBundle(Struct, frozen=True):
    labels: dict[str, str]
    pem: str


class IssuedCertificate(Struct, frozen=True):
    key: bytes  # PEM, like the chain
    chain: str

    def __repr__(self) -> str:
        return "IssuedCertificate(...)"


class CertificateRefused(Struct, frozen=True):
    condition: str  # Denied or Failed
    reason: str
    message: str

    def __str__(self) -> str:
        reason, message = (json.dumps(text, ensure_ascii=False) for text in (self.reason, self.message))
        words = f"was permanently {self.condition.lower()}: reason={reason} message={message}"
        return f"PodCertificateRequest {words}; to ask again, make the pod anew"


class Unanswered(Struct, frozen=True):
    cause: str


NO_ANSWER = Unanswered("the API server has not answered yet")


class PodReferences(Struct, frozen=True):
    """One pod's. Each method may raise ReferenceMissing."""

    pod: Pod
    answers: Mapping[ObjectKey, Any] = {}
    services: Callable[[], Mapping[str, str] | Unanswered] = dict  # costly, and volumes do without

    def data(self, kind: DataKind, reference: Reference) -> Data | None:
        """None if it is optional, and there is none."""
        need = DataKey(kind, self.pod.metadata.namespace, reference.name)
        found: Data | None = self._answer(need)
        if found is None and not reference.optional:
            raise ReferenceMissing(f"{need} not found; create it in namespace {need.namespace}")
        return found

    def token(self, file: TokenFile) -> bytes:
        token: bytes = self._answer(TokenKey.of(self.pod, file))
        return token

    def bound_volume(self, volume: Volume) -> BoundVolume:
        bound: BoundVolume = self._answer(ClaimKey.of(self.pod, volume))
        return bound

    def trust_bundles(self, file: TrustBundleFile) -> tuple[TrustBundle, ...]:
        bundles: tuple[TrustBundle, ...] = self._answer(TrustBundleKey(file.name, file.signer_name))
        return bundles

    def certificate(self, volume: Volume, index: int, files: PodCertificateFiles) -> IssuedCertificate:
        answer: IssuedCertificate | CertificateRefused = self._answer(
            CertificateKey.of(self.pod, volume, index, files)
        )
        if isinstance(answer, CertificateRefused):
            raise ReferenceMissing(str(answer))
        return answer

    def service_variables(self) -> Mapping[str, str]:
        if isinstance(variables := self.services(), Unanswered):
            raise NotAnswered(f"cannot get the cluster's Services: {variables.cause}")
        return variables

    def _answer(self, need: ObjectKey) -> Any:
        answer = self.answers.get(need, NO_ANSWER)
        if isinstance(answer, Unanswered):
            raise NotAnswered(_not_answered(need, answer.cause))
        return answer


class ReferenceCache(PodHook):
    """Without a cluster there is nothing to refer to.

    In one, `prepare` waits a few seconds at most, until all that the pod needs has been asked for once.
    """

    def of(self, pod: Pod) -> PodReferences:
        return PodReferences(pod)

    def end_backoffs(self, uid: str) -> list[EndedBackoff]:
        """Ask again now for the pod's claims and tokens, if that has failed. The rest is watched."""
        return []

    async def run(self, refresh: Refresh) -> NoReturn:
        """Calls `refresh` for each pod whose volumes are out of date, until it returns True."""
        while True:
            await asyncio.Event().wait()


def _not_answered(need: ObjectKey, cause: str) -> str:
    if isinstance(need, ClaimKey):
        return f"error processing PVC {need.namespace}/{need.name}: {cause}"
    if isinstance(need, TokenKey):
        return f"failed to fetch token: {cause}"
    if isinstance(need, CertificateKey):
        return f"credential bundle is not issued yet: {cause}"
    return f"cannot get {need}: {cause}"


def either(config_map: R | None, secret: R | None) -> Iterator[tuple[DataKind, R]]:
    if config_map:
        yield "configmap", config_map
    if secret:
        yield "secret", secret


def missing_key(kind: DataKind, namespace: str, reference: Reference, key: str) -> ReferenceMissing:
    """For a variable. Like the next, it opens with the kubelet's words."""
    source = f"{'Secret' if kind == 'secret' else 'ConfigMap'} {namespace}/{reference.name}"
    return ReferenceMissing(f"couldn't find key {key} in {source}; add it, or set optional: true")


def missing_item(kind: DataKind, reference: Reference, key: str) -> ReferenceMissing:
    """For a volume."""
    fault = (
        "references non-existent secret" if kind == "secret" else "configmap references non-existent config"
    )
    return ReferenceMissing(f'{fault} key: {key}; add it to {kind} "{reference.name}", or set optional: true')
