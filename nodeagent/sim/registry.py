"""What simulated images are made of, and the registry that they are pulled from."""

import hashlib
from collections.abc import Callable, Sequence

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound
from nodeagent.cri.requests import RegistryAuth
from nodeagent.model.image_reference import normalise, repository_of

DEFAULT_SIZE = 10 << 20
_PULLS_KEPT = 1000


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Layer(Struct, frozen=True):
    """Equal layers are stored once. Each takes `size` as a blob, and `unpacked` beside that."""

    name: str
    size: int
    unpacked: int | None = None  # None: as `size`


class ImageContent(Struct, frozen=True):
    """Equal contents have one image ID, whatever their names."""

    layers: tuple[Layer, ...]
    user: str = ""

    @classmethod
    def of(cls, name: str, size: int, layers: Sequence[Layer], user: str) -> "ImageContent":
        return cls(tuple(layers) or (Layer(normalise(name), size),), user)

    @property
    def id(self) -> str:
        return f"sha256:{digest_of('config', self)}"

    @property
    def digest(self) -> str:
        return f"sha256:{digest_of('manifest', self)}"

    def __repr__(self) -> str:
        """This text is hashed into the ID and the digest, which users name images by: it must not change."""
        return f"Content(layers={self.layers!r}, user={self.user!r})"


class HostedImage(Struct, frozen=True):
    content: ImageContent
    seconds: float | None = None
    auth: RegistryAuth | None = None


class SimRegistry:
    def __init__(self) -> None:
        self.has_everything = True  # a name that was never published gets an image of DEFAULT_SIZE
        self.bytes_per_second = 100 << 20
        self.pulls: list[str] = []  # the names that were last asked for, in order
        # For the names that were never published. It may raise RuntimeFailure.
        self.upstream: Callable[[str], HostedImage | None] = lambda name: None
        self._offers: dict[str, HostedImage | RuntimeFailure] = {}

    def publish(
        self,
        name: str,
        size: int = DEFAULT_SIZE,
        *,
        layers: Sequence[Layer] = (),
        user: str = "",
        seconds: float | None = None,
        auth: RegistryAuth | None = None,
    ) -> str:
        """Returns the image's ID. `layers` replaces `size`; `seconds` fixes the time that a pull takes."""
        content = ImageContent.of(name, size, layers, user)
        for known_as in (normalise(name), f"{repository_of(normalise(name))}@{content.digest}"):
            self._offers[known_as] = HostedImage(content, seconds, auth)
        return content.id

    def refuse(self, name: str, error: RuntimeFailure | None = None) -> None:
        """Pulls fail, by default as for an unknown tag, until the name is published."""
        self._offers[normalise(name)] = error or not_found(normalise(name))

    def resolve(self, name: str, auth: RegistryAuth | None) -> HostedImage:
        self.pulls.append(name)
        del self.pulls[:-_PULLS_KEPT]
        offer = self._offers.get(name) or self.upstream(name)
        if offer is None:
            if not self.has_everything:
                raise not_found(name)
            return HostedImage(ImageContent.of(name, DEFAULT_SIZE, (), ""))
        if isinstance(offer, RuntimeFailure):
            raise offer.with_traceback(None)
        if offer.auth and offer.auth != auth:
            raise RuntimeFailure(f'failed to pull and unpack image "{name}": 401 Unauthorized')
        return offer


def not_found(name: str) -> RuntimeNotFound:
    return RuntimeNotFound(f'failed to pull and unpack image "{name}": not found')
