"""The API server seam: one call, or one stretch of a watch. Failures are in `errors`.

It knows nothing of the node that uses it. Rate limits, and listing again when a watch breaks, lie above it.
"""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from msgspec import Struct

from nodeagent.cluster.api.errors import ApiError, Unreachable
from nodeagent.model.problem import Problem

Json = dict[str, Any]
Verb = Literal["get", "list", "create", "update", "patch", "delete"]
Kind = Literal["ADDED", "MODIFIED", "DELETED"]
METHODS = {
    "get": "GET",
    "list": "GET",
    "create": "POST",
    "update": "PUT",
    "patch": "PATCH",
    "delete": "DELETE",
}


class ApiRequest(Struct, frozen=True):
    verb: Verb  # a patch is a strategic merge patch
    path: str
    body: object = None  # JSON values, or msgspec Structs
    query: Mapping[str, str] = {}
    seconds: float = 30  # the deadline
    pool: str = ""  # calls of different pools share no connection


class Changed(Struct, frozen=True):
    kind: Kind
    item: Json


class Bookmark(Struct, frozen=True):
    """Nothing that matches has changed up to this resourceVersion."""

    version: str


class ApiWatch(Protocol):
    """Of one collection. It is opened again and again, by one task."""

    def open(self, version: str, seconds: int, is_resumed: bool) -> AbstractAsyncContextManager[None]:
        """For changes after `version`, and for about `seconds`. Not `is_resumed`: a list has just worked."""

    async def next(self) -> Changed | Bookmark | None:
        """Only while open. None at an orderly end. Whatever it raises leaves `open` as an ApiError."""

    def fail(self, error: ApiError) -> None:
        """If it is open, makes `next` raise this."""


class ApiServer(Protocol):
    @property
    def answers(self) -> Mapping[tuple[str, str, str], int]:
        """How many there were, by status code, host and HTTP method."""

    async def wait_for_credentials(self) -> None:
        """Until then, every call is Unreachable."""

    async def call(self, request: ApiRequest) -> Json:
        """The answer is the caller's to change. Raises ApiError; a write that is Unreachable may be done."""

    def watch(self, path: str, field_selector: str) -> ApiWatch: ...

    def drop_idle_connections(self) -> None: ...

    def problems(self) -> list[Problem]:
        """The answers that are late."""


def version_of(item: Json) -> str:
    if not (version := (item.get("metadata") or {}).get("resourceVersion")):
        raise Unreachable("the API server sent an object without a resourceVersion")
    return str(version)
