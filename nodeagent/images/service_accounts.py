"""What a credential provider with `tokenAttributes` is told about a pod."""

from collections.abc import Collection
from typing import Protocol

from msgspec import Struct

from nodeagent.model.event import Subject


class PodIdentity(Struct, frozen=True):
    account_uid: str
    annotations: tuple[tuple[str, str], ...]  # those of the service account that the provider asks for
    token: str
    account_name: str = ""

    def __repr__(self) -> str:
        return "PodIdentity(...)"


class NoIdentity(Exception):
    """The API server does not give it."""


class ServiceAccounts(Protocol):
    async def identity(
        self, pod: Subject, audience: str, required: Collection[str], optional: Collection[str]
    ) -> PodIdentity | None:
        """None if the pod has no service account, or that lacks a required annotation. Raises NoIdentity."""
