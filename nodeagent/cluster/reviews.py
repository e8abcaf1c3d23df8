"""Asks the API server whose a token is and what a caller may do, and remembers the answers."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import msgspec

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import ApiError, Unreachable
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.config.settings import ServerSettings
from nodeagent.model.caller import Caller, ReviewFailed

T = TypeVar("T")

TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
REVIEW_SECONDS = 10
MAX_REMEMBERED = 1024
MAX_UNDER_WAY = 256
MAX_AT_ONCE = 8  # each takes a connection of its own


class _User(msgspec.Struct):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...] | None] = {}


class _Status(msgspec.Struct):
    authenticated: bool = False
    user: _User = msgspec.field(default_factory=_User)
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Status


class _ReviewCache(Generic[T]):
    """Kept under a hash of the question. Those who ask the same at the same time share one review."""

    def __init__(self, yes_seconds: float, no_seconds: float) -> None:
        self._seconds = {True: yes_seconds, False: no_seconds}
        # Kept apart, so that a flood of bad tokens pushes out no good one.
        self._known: dict[bool, dict[bytes, tuple[float, T]]] = {True: {}, False: {}}
        self._under_way: dict[bytes, asyncio.Task[T | ReviewFailed]] = {}

    async def get(self, question: object, ask: Callable[[], Awaitable[T]]) -> T:
        key = hashlib.sha256(msgspec.json.encode(question)).digest()
        for known in self._known.values():
            if key in known:
                until, answer = known[key]
                if asyncio.get_running_loop().time() < until:
                    return answer
                del known[key]
        if key not in self._under_way:
            if len(self._under_way) >= MAX_UNDER_WAY:
                raise ReviewFailed(f"{MAX_UNDER_WAY} other reviews are under way")
            self._under_way[key] = asyncio.create_task(self._learn(key, ask), name="review")
        outcome = await asyncio.shield(self._under_way[key])
        if isinstance(outcome, ReviewFailed):
            raise ReviewFailed(*outcome.args)
        return outcome

    async def _learn(self, key: bytes, ask: Callable[[], Awaitable[T]]) -> T | ReviewFailed:
        try:
            answer = await ask()
        except ReviewFailed as failure:
            return failure  # not raised: everyone who asked may have left
        finally:
            del self._under_way[key]
        known = self._known[bool(answer)]
        known[key] = (asyncio.get_running_loop().time() + self._seconds[bool(answer)], answer)
        if len(known) > MAX_REMEMBERED:
            del known[next(iter(known))]
        return answer


class ApiReviewer:
    """A model.caller.Reviewer."""

    def __init__(
        self, api: RestClient, node_name: str, settings: ServerSettings, failures: FailingCalls
    ) -> None:
        self._api, self._node_name = api, node_name
        self._tokens = _ReviewCache[Caller | None](settings.token_cache_time, settings.token_cache_time)
        self._rights = _ReviewCache[bool](settings.allowed_cache_time, settings.denied_cache_time)
        self._turns = asyncio.Semaphore(MAX_AT_ONCE)
        self._failure = failures.about("check who is calling", is_repeated=False)

    async def authenticate(self, token: str) -> Caller | None:
        async def ask() -> Caller | None:
            status = await self._review(TOKEN_REVIEWS, {"token": token}, secret=token)
            user = status.user
            if not (status.authenticated and user.username):
                return None
            return Caller(
                user.username,
                user.groups,
                user.uid,
                tuple((key, values or ()) for key, values in user.extra.items()),
            )

        return await self._tokens.get(token, ask)

    async def authorize(self, caller: Caller, verb: str, subresource: str) -> bool:
        node = {"version": "v1", "resource": "nodes", "name": self._node_name}
        question = {
            "user": caller.user,
            "uid": caller.uid,
            "groups": caller.groups,
            "extra": dict(caller.extra),
            "resourceAttributes": {**node, "subresource": subresource, "verb": verb},
        }

        async def ask() -> bool:
            return (await self._review(ACCESS_REVIEWS, question)).allowed

        return await self._rights.get(question, ask)

    async def _review(self, path: str, spec: object, secret: str = "") -> _Status:
        try:
            async with asyncio.timeout(REVIEW_SECONDS), self._turns:
                review = await self._api.create(path, {"spec": spec}, _Review)
        except (ApiError, TimeoutError) as error:
            cause = str(error) or f"no answer within {REVIEW_SECONDS} s"
            kind, status = (type(error), error.status) if isinstance(error, ApiError) else (Unreachable, 0)
            self._failure.failed(kind(cause.replace(secret, "<token>") if secret else cause, status))
            raise ReviewFailed("the API server gave no verdict; see 'nodeagent events'") from None
        self._failure.over()
        return review.status
