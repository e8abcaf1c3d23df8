"""What a credential provider plugin is asked, and what it answers. Pure. No message quotes an answer."""

from typing import Literal

import msgspec
from msgspec import Struct

from nodeagent.cri.requests import RegistryAuth
from nodeagent.images.provider_config import Provider
from nodeagent.images.service_accounts import PodIdentity
from nodeagent.model.times import SECOND, parse_duration

CacheKeyType = Literal["Image", "Registry", "Global"]


class ProviderAnswer(Struct, frozen=True):
    auths: tuple[tuple[str, RegistryAuth], ...]  # by pattern
    cache_key_type: CacheKeyType
    cache_seconds: float


class _Login(Struct, forbid_unknown_fields=True):
    username: str | None = None
    password: str | None = None


class _Response(Struct, rename="camel", forbid_unknown_fields=True):
    api_version: str
    kind: Literal["CredentialProviderResponse"]
    cache_key_type: str | None = None
    cache_duration: str | None = None
    auth: dict[str, _Login | None] | None = None


def request_for(provider: Provider, repository: str, identity: PodIdentity | None) -> bytes:
    request = {
        "kind": "CredentialProviderRequest",
        "apiVersion": provider.api_version,
        "image": repository,
        "serviceAccountToken": identity and identity.token,
        "serviceAccountAnnotations": identity and dict(identity.annotations),
    }
    return msgspec.json.encode({name: value for name, value in request.items() if value}) + b"\n"


def read_answer(provider: Provider, output: bytes, identity: PodIdentity | None) -> ProviderAnswer:
    """Raises ValueError."""
    try:
        response = msgspec.json.decode(output, type=_Response)
        duration = response.cache_duration
        seconds = provider.default_cache_seconds if duration is None else parse_duration(duration) / SECOND
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise ValueError("it printed no valid CredentialProviderResponse") from None
    if response.api_version != provider.api_version:
        raise ValueError(f"its answer is not in {provider.api_version}")
    try:
        key_type: CacheKeyType = msgspec.convert(response.cache_key_type, CacheKeyType)
    except msgspec.ValidationError:
        raise ValueError("its cacheKeyType is not Image, Registry or Global") from None
    logins = ((pattern, login or _Login()) for pattern, login in (response.auth or {}).items())
    auths = tuple((key, RegistryAuth(each.username or "", each.password or "")) for key, each in logins)
    is_shared = identity and provider.tokens and provider.tokens.cache_type != "Token"
    if identity and is_shared and any(auth.password == identity.token for _, auth in auths):
        raise ValueError("it gave the pod's own token as a password, which needs cacheType: Token")
    return ProviderAnswer(auths, key_type, seconds)
