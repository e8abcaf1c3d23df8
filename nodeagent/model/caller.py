"""Who is calling the agent, and how to ask a cluster about them."""

from typing import Protocol

from msgspec import Struct


class Caller(Struct, frozen=True):
    user: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()  # an authenticator's notes, for the authorizer


ANONYMOUS = Caller("system:anonymous", ("system:unauthenticated",))


class ReviewFailed(Exception):
    """The cluster gave no answer. The text is fit to show to the caller."""


class Reviewer(Protocol):
    """Both calls end within a deadline, and raise only ReviewFailed."""

    async def authenticate(self, token: str) -> Caller | None:
        """None if the token is not valid."""

    async def authorize(self, caller: Caller, verb: str, subresource: str) -> bool:
        """Whether the caller may do that to this node."""
