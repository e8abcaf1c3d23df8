"""Keeps one thing that pods refer to current, such as a ConfigMap, a Secret, a token or a claim."""

import asyncio
import logging
from base64 import b64decode
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from random import Random
from typing import Any, TypeVar

import msgspec

from nodeagent.backoff import Backoff
from nodeagent.cluster.api.client import ApiClient, RestClient
from nodeagent.cluster.api.errors import ApiError, Expired, Forbidden, Unreachable, retry_backoff
from nodeagent.cluster.api.reflector import Listed, sole_item
from nodeagent.cluster.api.seam import Changed, Json
from nodeagent.host.clock import Clock
from nodeagent.model.pod import CsiSource, HostPath, IscsiSource, NfsSource, NodeSelector
from nodeagent.pods import references
from nodeagent.pods.manifests.fields import TYPES
from nodeagent.pods.manifests.scalars import SCALARS
from nodeagent.pods.references import NO_ANSWER, Unanswered

T = TypeVar("T")

TRUST_BUNDLES = "/apis/certificates.k8s.io/v1beta1/clustertrustbundles"
VOLUMES = "/api/v1/persistentvolumes"
PATIENCE = 5  # seconds that pods wait for a first answer before they say that there is none
_RENEW_AT = 0.8  # of a token's life
_RENEW_WITHIN = 24 * 3600
_RENEW_JITTER = 10
_CLOCK_CHECK_SECONDS = 60
_FIRST_PAUSE = 0.05
_LONGEST_RETRY_PAUSE = 7
_LONGEST_PAUSE = 60

log = logging.getLogger(__name__)


class IssuedToken(msgspec.Struct, frozen=True):
    text: str
    expires: str
    renewal_after: float  # seconds

    def __repr__(self) -> str:
        return "IssuedToken(...)"


class CachedObject:
    """The latest answer to one question, shared by all who ask it."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.answer: Any = NO_ANSWER
        self._changed = changed
        self._heard: asyncio.Event | None = None  # only while someone may wait: each pod has one of these
        self._patient_until = 0.0
        self._pause: asyncio.Timeout | None = None

    def expect(self) -> None:
        """The question is about to be put."""
        self._heard = self._heard or asyncio.Event()
        self._patient_until = asyncio.get_running_loop().time() + PATIENCE

    async def wait(self) -> None:
        if self._heard:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._patient_until):
                    await self._heard.wait()

    def give(self, answer: object) -> None:
        self._stop_waiting()
        if answer != self.answer:
            self.answer = answer
            self._changed()

    def explain(self, cause: str) -> None:
        """Why there is no answer yet."""
        if isinstance(self.answer, Unanswered):
            self.answer = Unanswered(cause)

    def fail(self, error: ApiError) -> None:
        """An answer that we have stays good."""
        self.explain(str(error))
        if not isinstance(error, Forbidden):  # the authorizer hears of a new pod when we do, or just after
            self._stop_waiting()

    async def pause(self, seconds: float) -> None:
        """Before the question is put again."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds) as self._pause:
                    await asyncio.Event().wait()
        finally:
            self._pause = None

    def end_pause(self) -> float:
        """Returns the seconds that were left of it."""
        if self._pause is None or self._pause.expired():
            return 0
        left = (self._pause.when() or 0) - asyncio.get_running_loop().time()
        self._pause.reschedule(0)
        return max(0, left)

    def _stop_waiting(self) -> None:
        if self._heard:
            self._heard.set()
            self._heard = None


class StaleWarner:
    """A CachedObject keeps its last answer through a failure, so this says, once, that it is going stale."""

    def __init__(self, key: references.ObjectKey, cached: CachedObject, tell: Callable[[str], bool]) -> None:
        self._feed, self.pause, self.explain = cached, cached.pause, cached.explain
        self._tell = tell
        self._expires = isinstance(key, references.TokenKey | references.CertificateKey)
        self._told: type[ApiError] | None = None

    def give(self, answer: object) -> None:
        self._told = None
        self._feed.give(answer)

    def fail(self, error: ApiError) -> None:
        self._feed.fail(error)
        is_outage = isinstance(error, Unreachable | Expired)  # the node's matter, or over in a moment
        if (self._expires or not is_outage) and type(error) is not self._told and self._tell(str(error)):
            self._told = type(error)


KeepCertificate = Callable[[references.CertificateKey, StaleWarner], Awaitable[None]]


async def follow(
    api: ApiClient,
    clock: Clock,
    random: Random,
    key: references.ObjectKey,
    cached: CachedObject,
    tell: Callable[[str], bool],
    keep_certificate: KeepCertificate | None,
) -> None:
    """Until cancelled, or until the answer can no longer change.

    `tell` is given the cause of a failure, and returns whether it concerned any pod.
    """
    backoff, warner, logged = retry_backoff(random, _LONGEST_PAUSE), StaleWarner(key, cached, tell), ""
    while True:
        try:
            return await _follow(api, clock, random, key, warner, keep_certificate)
        except Exception as error:  # one object that we cannot read must not end the agent
            if logged != (logged := repr(error)):
                log.exception("cannot read %s, and will try again", key)
            warner.fail(ApiError("the answer cannot be read; the agent's log says why"))
        await backoff.sleep()


async def _follow(
    api: ApiClient,
    clock: Clock,
    random: Random,
    key: references.ObjectKey,
    cached: StaleWarner,
    keep_certificate: KeepCertificate | None,
) -> None:
    match key:
        case references.DataKey():
            await _follow_data(api, key, cached)
        case references.TokenKey():
            await _keep_token(api, clock, random, key, cached)
        case references.ClaimKey():
            cached.give(await insist(lambda: _bound_volume(api, key), cached, random))
        case references.TrustBundleKey():
            await _follow_trust(api, key, cached)
        case references.CertificateKey() if keep_certificate:
            await keep_certificate(key, cached)
        case references.CertificateKey():  # for a pod that started while the gate was on
            cached.fail(ApiError("the feature gate PodCertificateRequest is off on this node"))


def _apply(update: Listed | Changed, known: dict[str, T], read: Callable[[Json], T]) -> dict[str, T]:
    """What is known of a collection after an update, by UID. `known` is left as it is."""
    if isinstance(update, Listed):
        return {item["metadata"]["uid"]: read(item) for item in update.items}
    uid = update.item["metadata"]["uid"]
    if update.kind == "DELETED":
        return {other: value for other, value in known.items() if other != uid}
    return known | {uid: read(update.item)}


async def _follow_data(api: ApiClient, key: references.DataKey, cached: StaleWarner) -> None:
    def read(item: Json) -> references.Data:
        as_bytes: Callable[[str], bytes] = b64decode if key.kind == "secret" else str.encode
        data = {name: as_bytes(value or "") for name, value in (item.get("data") or {}).items()}
        binary = {name: b64decode(value or "") for name, value in (item.get("binaryData") or {}).items()}
        return references.Data(data, binary, item.get("type", ""), item["metadata"]["uid"])

    path = f"/api/v1/namespaces/{key.namespace}/{key.kind}s"
    async with aclosing(api.watch(path, _equals("metadata.name", key.name), cached.fail)) as updates:
        async for update in updates:
            item = sole_item(update)
            cached.give(read(item) if item else None)
            if item and item.get("immutable"):
                return
            del update, item  # else a second copy is kept until the next edit


async def _follow_trust(api: ApiClient, key: references.TrustBundleKey, cached: StaleWarner) -> None:
    def read(item: Json) -> references.TrustBundle:
        return references.TrustBundle(item["metadata"].get("labels", {}), item["spec"]["trustBundle"])

    selector = _equals("metadata.name", key.name) if key.name else _equals("spec.signerName", key.signer)
    bundles: dict[str, references.TrustBundle] = {}
    async with aclosing(api.watch(TRUST_BUNDLES, selector, cached.fail)) as updates:
        async for update in updates:
            bundles = _apply(update, bundles, read)
            cached.give(tuple(bundles.values()))


def _equals(field: str, value: str) -> str:
    escaped = "".join(f"\\{character}" if character in "\\,=" else character for character in value)
    return f"{field}={escaped}"


async def _keep_token(
    api: ApiClient, clock: Clock, random: Random, key: references.TokenKey, cached: StaleWarner
) -> None:
    while True:
        token = await insist(lambda: request_token(api, key), cached, random)
        cached.give(token.text.encode())
        await let_pass(clock, token.renewal_after - random.uniform(0, _RENEW_JITTER))


async def let_pass(clock: Clock, seconds: float) -> None:
    """By either clock: a token also ages while the machine is suspended, and when the time is set back."""
    by_wall, by_uptime = clock.wall() + seconds, clock.monotonic() + seconds
    while (left := min(by_wall - clock.wall(), by_uptime - clock.monotonic())) > 0:
        # On the minute, so that all tokens share one wake-up.
        await asyncio.sleep(min(left, _CLOCK_CHECK_SECONDS - clock.monotonic() % _CLOCK_CHECK_SECONDS))


async def request_token(api: RestClient, key: references.TokenKey) -> IssuedToken:
    spec = {
        "audiences": [key.audience] if key.audience else [],
        "expirationSeconds": key.seconds,
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": key.pod_name, "uid": key.pod_uid},
    }
    path = f"/api/v1/namespaces/{key.namespace}/serviceaccounts/{segment(key.account)}/token"
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}
    answer = await api.create(path, request)
    status, life = answer["status"], answer["spec"]["expirationSeconds"]  # the server may have shortened it
    return IssuedToken(status["token"], status["expirationTimestamp"], min(life * _RENEW_AT, _RENEW_WITHIN))


def claim_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{segment(name)}"


async def _bound_volume(api: ApiClient, key: references.ClaimKey) -> references.BoundVolume:
    """A node may not watch claims, so one that is not ready is asked for again."""
    path = claim_path(key.namespace, key.name)
    try:
        claim = await api.get(path)
    except ApiError as error:
        raise type(error)(f"failed to fetch PVC from API server: {error}", error.status) from None
    owners = [each["uid"] for each in claim["metadata"].get("ownerReferences", ()) if each.get("controller")]
    if key.owner and key.owner[1] not in owners:
        pod = f"{key.namespace}/{key.owner[0]}"
        raise ApiError(f"PVC {key.namespace}/{key.name} was not created for pod {pod} (pod is not owner)")
    name = claim["spec"].get("volumeName")
    if not name or claim.get("status", {}).get("phase") != "Bound":
        raise ApiError("PVC is not bound")
    volume = await api.get(f"{VOLUMES}/{segment(name)}")
    spec = volume["spec"]
    if spec.get("claimRef", {}).get("uid") != claim["metadata"]["uid"]:
        raise ApiError(f'its volume "{name}" is bound to another claim')
    kind = next((field for field in ("local", *TYPES["Volume"]) if field in spec), "unknown")
    place, is_block = None, spec.get("volumeMode") == "Block"
    if kind == "hostPath":
        place = msgspec.convert(spec[kind], HostPath)
    elif kind == "local":
        place = HostPath(spec[kind]["path"], "BlockDevice" if is_block else "Directory")
    return references.BoundVolume(
        name,
        kind,
        place,
        is_block=is_block,
        is_exclusive="ReadWriteOncePod" in spec.get("accessModes", ()),
        nodes=msgspec.convert(spec.get("nodeAffinity", {}).get("required"), NodeSelector | None),
        csi=msgspec.convert(spec.get("csi"), CsiSource | None),
        nfs=msgspec.convert(spec.get("nfs"), NfsSource | None),
        iscsi=msgspec.convert(spec.get("iscsi"), IscsiSource | None),
        access_modes=tuple(spec.get("accessModes", ())),
        mount_options=tuple(spec.get("mountOptions", ())),
        is_claim_deleted="deletionTimestamp" in claim["metadata"],
        gid=volume["metadata"].get("annotations", {}).get("pv.beta.kubernetes.io/gid", ""),
    )


def segment(name: str) -> str:
    """The API does not check the names by which a pod refers to things, and these go into a path."""
    if not SCALARS["subdomain"].accepts(name):
        raise ApiError(f"nothing can have the name {name!r}")
    return name


async def insist(call: Callable[[], Awaitable[T]], cached: StaleWarner, random: Random) -> T:
    backoff = Backoff(_FIRST_PAUSE, _LONGEST_RETRY_PAUSE, random)
    while True:
        try:
            return await call()
        except ApiError as error:
            cached.fail(error)
        await cached.pause(backoff.next())
