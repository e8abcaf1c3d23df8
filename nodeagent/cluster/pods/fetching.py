"""How each kind of need is met. These run until cancelled, or until the answer can no longer change."""

import asyncio
import logging
import random
from base64 import b64decode
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

import msgspec

from nodeagent.cluster.api import ApiClient, Changed, Json, Listed
from nodeagent.cluster.errors import ApiError, Expired, Unreachable
from nodeagent.cluster.pacing import Backoff
from nodeagent.cluster.pods.cached_object import CachedObject
from nodeagent.cluster.watching import sole_item
from nodeagent.host.clock import Clock
from nodeagent.model.pod import HostPath, NodeSelector
from nodeagent.pods import references
from nodeagent.pods.manifests.fields import TYPES
from nodeagent.pods.manifests.scalars import SCALARS

T = TypeVar("T")

TRUST_BUNDLES = "/apis/certificates.k8s.io/v1beta1/clustertrustbundles"
_RENEW_AT = 0.8  # of a token's life
_RENEW_WITHIN = 24 * 3600
_RENEW_JITTER = 10
_CLOCK_CHECK_SECONDS = 60
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 60

log = logging.getLogger(__name__)


class _Outlet:
    """A feed keeps its last answer through a failure, so this says, once, that the answer is going stale."""

    def __init__(self, need: references.ObjectKey, feed: CachedObject, tell: Callable[[str], bool]) -> None:
        self._feed = feed
        self._tell = tell
        self._expires = isinstance(need, references.TokenKey)
        self._told: type[ApiError] | None = None

    def give(self, answer: object) -> None:
        self._told = None
        self._feed.give(answer)

    def fail(self, error: ApiError) -> None:
        self._feed.fail(error)
        is_outage = isinstance(error, Unreachable | Expired)  # the node's matter, or over in a moment
        if (self._expires or not is_outage) and type(error) is not self._told and self._tell(str(error)):
            self._told = type(error)


async def follow(
    api: ApiClient, clock: Clock, need: references.ObjectKey, feed: CachedObject, tell: Callable[[str], bool]
) -> None:
    """`tell` is given the cause of a failure, and returns whether it concerned any pod."""
    backoff, outlet, logged = Backoff(longest=_LONGEST_PAUSE), _Outlet(need, feed, tell), ""
    while True:
        try:
            return await _follow(api, clock, need, outlet)
        except Exception as error:  # one object that we cannot read must not end the agent
            if logged != (logged := repr(error)):
                log.exception("cannot read %s, and will try again", need)
            outlet.fail(ApiError("the answer cannot be read; the agent's log says why"))
        await backoff.sleep()


async def _follow(api: ApiClient, clock: Clock, need: references.ObjectKey, feed: _Outlet) -> None:
    match need:
        case references.DataKey():
            await _follow_data(api, need, feed)
        case references.TokenKey():
            await _keep_token(api, clock, need, feed)
        case references.ClaimKey():
            feed.give(await _insist(lambda: _bound_volume(api, need), feed))
        case references.TrustBundleKey():
            await _follow_trust(api, need, feed)


def apply(update: Listed | Changed, known: dict[str, T], read: Callable[[Json], T]) -> dict[str, T]:
    """What is known of a collection after an update, by UID. `known` is left as it is."""
    if isinstance(update, Listed):
        return {item["metadata"]["uid"]: read(item) for item in update.items}
    uid = update.item["metadata"]["uid"]
    if update.kind == "DELETED":
        return {other: value for other, value in known.items() if other != uid}
    return known | {uid: read(update.item)}


async def _follow_data(api: ApiClient, need: references.DataKey, feed: _Outlet) -> None:
    def read(item: Json) -> references.Data:
        as_bytes: Callable[[str], bytes] = b64decode if need.kind == "secret" else str.encode
        data = {key: as_bytes(value or "") for key, value in (item.get("data") or {}).items()}
        binary = {key: b64decode(value or "") for key, value in (item.get("binaryData") or {}).items()}
        return references.Data(data, binary, item.get("type", ""))

    path = f"/api/v1/namespaces/{need.namespace}/{need.kind}s"
    async with aclosing(api.watch(path, _equals("metadata.name", need.name), feed.fail)) as updates:
        async for update in updates:
            item = sole_item(update)
            feed.give(read(item) if item else None)
            if item and item.get("immutable"):
                return
            del update, item  # else a second copy is kept until the next edit


async def _follow_trust(api: ApiClient, need: references.TrustBundleKey, feed: _Outlet) -> None:
    def read(item: Json) -> references.TrustBundle:
        return references.TrustBundle(item["metadata"].get("labels", {}), item["spec"]["trustBundle"])

    selector = _equals("metadata.name", need.name) if need.name else _equals("spec.signerName", need.signer)
    bundles: dict[str, references.TrustBundle] = {}
    async with aclosing(api.watch(TRUST_BUNDLES, selector, feed.fail)) as updates:
        async for update in updates:
            bundles = apply(update, bundles, read)
            feed.give(tuple(bundles.values()))


def _equals(field: str, value: str) -> str:
    escaped = "".join(f"\\{character}" if character in "\\,=" else character for character in value)
    return f"{field}={escaped}"


async def _keep_token(api: ApiClient, clock: Clock, need: references.TokenKey, feed: _Outlet) -> None:
    while True:
        token, seconds = await _insist(lambda: _request_token(api, need), feed)
        feed.give(token)
        await _let_pass(clock, min(seconds * _RENEW_AT, _RENEW_WITHIN) - random.uniform(0, _RENEW_JITTER))


async def _let_pass(clock: Clock, seconds: float) -> None:
    """By either clock: a token also ages while the machine is suspended, and when the time is set back."""
    by_wall, by_uptime = clock.wall() + seconds, clock.monotonic() + seconds
    while (left := min(by_wall - clock.wall(), by_uptime - clock.monotonic())) > 0:
        # On the minute, so that all tokens share one wake-up.
        await asyncio.sleep(min(left, _CLOCK_CHECK_SECONDS - clock.monotonic() % _CLOCK_CHECK_SECONDS))


async def _request_token(api: ApiClient, need: references.TokenKey) -> tuple[bytes, int]:
    """With its life in seconds, which the server may have shortened."""
    spec = {
        "audiences": [need.audience] if need.audience else [],
        "expirationSeconds": need.seconds,
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": need.pod_name, "uid": need.pod_uid},
    }
    path = f"/api/v1/namespaces/{need.namespace}/serviceaccounts/{_segment(need.account)}/token"
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}
    answer = await api.create(path, request)
    return answer["status"]["token"].encode(), answer["spec"]["expirationSeconds"]


async def _bound_volume(api: ApiClient, need: references.ClaimKey) -> references.BoundVolume:
    """A node may not watch claims, so one that is not ready is asked for again."""
    claim = await api.get(f"/api/v1/namespaces/{need.namespace}/persistentvolumeclaims/{_segment(need.name)}")
    name = claim["spec"].get("volumeName")
    if not name or claim.get("status", {}).get("phase") != "Bound":
        raise ApiError("it is not bound to a volume yet")
    spec = (await api.get(f"/api/v1/persistentvolumes/{_segment(name)}"))["spec"]
    if spec.get("claimRef", {}).get("uid") != claim["metadata"]["uid"]:
        raise ApiError(f'its volume "{name}" is bound to another claim')
    kind = next((field for field in ("local", *TYPES["Volume"]) if field in spec), "unknown")
    place = None
    if kind == "hostPath":
        place = msgspec.convert(spec[kind], HostPath)
    elif kind == "local":
        place = HostPath(spec[kind]["path"], "Directory")
    return references.BoundVolume(
        name,
        kind,
        place,
        is_block=spec.get("volumeMode") == "Block",
        is_exclusive="ReadWriteOncePod" in spec.get("accessModes", ()),
        nodes=msgspec.convert(spec.get("nodeAffinity", {}).get("required"), NodeSelector | None),
    )


def _segment(name: str) -> str:
    """The API does not check the names by which a pod refers to things, and these go into a path."""
    if not SCALARS["subdomain"].accepts(name):
        raise ApiError(f"nothing can have the name {name!r}")
    return name


async def _insist(call: Callable[[], Awaitable[T]], feed: _Outlet) -> T:
    backoff = Backoff(_FIRST_PAUSE)
    while True:
        try:
            return await call()
        except ApiError as error:
            feed.fail(error)
        await backoff.sleep()
