"""Pods' service accounts and tokens, for image credential providers and CSI drivers."""

from collections.abc import Callable, Collection
from urllib.parse import quote

from msgspec import Struct

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import ApiError
from nodeagent.cluster.pods.fetching import IssuedToken, request_token
from nodeagent.host.clock import Clock
from nodeagent.images.service_accounts import NoIdentity, PodIdentity
from nodeagent.model.event import Subject
from nodeagent.model.pod_view import PodView
from nodeagent.pods.references import TokenKey

_TOKEN_SECONDS = 3600  # the API's default, which the kubelet takes


class _Metadata(Struct):
    uid: str
    annotations: dict[str, str] = {}


class _Account(Struct):
    metadata: _Metadata


class TokenCache:
    """It gives the same token for most of its life: `cacheType: Token` keeps credentials by it."""

    def __init__(self, api: RestClient, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self._tokens: dict[
            tuple[TokenKey, str], tuple[IssuedToken, float]
        ] = {}  # with the time of its renewal

    async def get(self, key: TokenKey, account_uid: str = "") -> IssuedToken:
        now = self._clock.wall()
        self._tokens = {each: kept for each, kept in self._tokens.items() if kept[1] > now}
        if kept := self._tokens.get((key, account_uid)):
            return kept[0]
        token = await request_token(self._api, key)
        self._tokens[key, account_uid] = token, now + token.renewal_after
        return token


class ApiServiceAccounts:
    def __init__(self, api: RestClient, view_of: Callable[[str], PodView | None], clock: Clock) -> None:
        self._api, self._view_of, self._tokens = api, view_of, TokenCache(api, clock)

    async def identity(
        self, pod: Subject, audience: str, required: Collection[str], optional: Collection[str]
    ) -> PodIdentity | None:
        view = self._view_of(pod.uid)
        if not (name := view and view.pod.spec.service_account_name):
            return None
        try:
            path = f"/api/v1/namespaces/{pod.namespace}/serviceaccounts/{quote(name, safe='')}"
            account = (await self._api.get(path, _Account)).metadata
            if not account.annotations.keys() >= set(required):
                return None
            key = TokenKey(pod.namespace, name, pod.name, pod.uid, audience, _TOKEN_SECONDS)
            token = (await self._tokens.get(key, account.uid)).text
        except ApiError as error:
            raise NoIdentity(f'cannot get a token for service account "{name}": {error}') from None
        asked_for = (each for each in account.annotations.items() if each[0] in (*required, *optional))
        return PodIdentity(account.uid, tuple(sorted(asked_for)), token, name)
