"""Who uses which image, by the runtime's own account."""

import asyncio
import logging
from collections import defaultdict

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unavailable
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Image, RuntimeContainerStatus
from nodeagent.cri.view import Listing
from nodeagent.images.holds import ImageHolds, keys_for

PER_HANDLER_GATE = "RuntimeClassInImageCriApi"
STATUS_TIMEOUT = 5.0

log = logging.getLogger(__name__)


class ImageUser(Struct, frozen=True, gc=False):
    name: str
    handler: str | None  # None: not known
    pod_uid: str = ""


class Copies(Struct, frozen=True):
    """The (image ID, handler) pairs that are told apart. None are unless PER_HANDLER_GATE is on."""

    pairs: frozenset[tuple[str, str]] = frozenset()

    def serves(self, image: Image, handler: str | None) -> bool:
        """A handler with a copy of its own needs no other. Any other, as all on containerd, may need each."""
        return handler == image.handler or (image.id, handler) not in self.pairs


def users_of_containers(listing: Listing, mounted: dict[str, tuple[str, ...]]) -> dict[str, set[ImageUser]]:
    """By image name or ID. `mounted` is by container ID."""
    users: dict[str, set[ImageUser]] = defaultdict(set)
    for uid, pod in listing.pods.items():
        sandboxes = {sandbox.id: sandbox for sandbox in pod.sandboxes}
        for container in pod.containers:
            sandbox = sandboxes[container.sandbox_id]
            user = ImageUser(f"pod {sandbox.namespace}/{sandbox.name}", sandbox.runtime_handler, uid)
            for key in (container.image_id, *mounted.get(container.id, ())):
                users[key].add(user)
    for image_id in listing.stray_image_ids - users.keys():
        users[image_id].add(ImageUser("a container", None))
    return dict(users)


class MountedImages:
    """Only a container's status names its image volumes. They never change, so each is asked once."""

    def __init__(self, runtime: RuntimeReader, holds: ImageHolds) -> None:
        self._runtime = runtime
        self._holds = holds
        self._told: set[str] = set()
        self.by_container: dict[str, tuple[str, ...]] = {}

    def note(self, status: RuntimeContainerStatus) -> None:
        self.by_container[status.id] = _mounted_in(status)

    def forget(self, container_id: str) -> bool:
        """True if it mounted any."""
        return bool(self.by_container.pop(container_id, ()))

    async def look(self, listing: Listing) -> dict[str, tuple[str, ...]]:
        """Raises RuntimeFailure if any image may be mounted without our knowing, or no container answers.

        One stuck container does not stop collection if it has exited, or its pod's spec names its images.
        """
        known, found = self.by_container, {}
        passed_over: dict[str, RuntimeFailure] = {}
        for uid, pod in listing.pods.items():
            for container in pod.containers:
                try:
                    found[container.id] = (
                        known[container.id] if container.id in known else await self._ask(container.id)
                    )
                except RuntimeFailure as failure:
                    is_harmless = container.state == "exited" or self._holds.knows(uid)
                    if isinstance(failure, Unavailable) or not is_harmless:
                        raise
                    passed_over[container.id] = failure
        if passed_over and not found:
            raise next(iter(passed_over.values()))
        for container_id in sorted(passed_over.keys() - self._told):
            log.warning(
                "cannot see container %s's image volumes: %s", container_id, passed_over[container_id]
            )
        self._told = set(passed_over)
        # To ask one that hangs again would slow every round.
        self.by_container = found | {key: () for key, f in passed_over.items() if isinstance(f, TimedOut)}
        return self.by_container

    async def _ask(self, container_id: str) -> tuple[str, ...]:
        try:
            async with asyncio.timeout(STATUS_TIMEOUT):
                return _mounted_in(await self._runtime.container_status(container_id))
        except RuntimeNotFound:
            return ()
        except TimeoutError:
            raise TimedOut(f"no status for container {container_id} within {STATUS_TIMEOUT:g} s") from None


def _mounted_in(status: RuntimeContainerStatus) -> tuple[str, ...]:
    return (*status.mounted_images, *keys_for(status.mounted_images))
