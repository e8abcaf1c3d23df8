"""Claims on images that no container shows yet, and the handshake between using one and removing it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator

from nodeagent.cri.state import Image
from nodeagent.model.event import Subject
from nodeagent.model.image_reference import normalise


def keys_for(references: Iterable[str]) -> set[str]:
    """References as the runtime would list them. An invalid one can name no image."""
    keys = set()
    for reference in references:
        with contextlib.suppress(ValueError):
            keys.add(normalise(reference))
    return keys


def keys_of(image: Image) -> tuple[str, ...]:
    return (*image.ids, *image.tags, *image.digests)


class Hold:
    """One pod's claim on a set of image names and IDs."""

    def __init__(self, pod: Subject, keys: set[str]) -> None:
        self.pod = pod
        self.keys = keys


class ImageHolds:
    def __init__(self) -> None:
        self.complete = False  # every pod source has reported; until then any image may be wanted
        self._wanted: dict[Subject, Hold] = {}
        self._wanted_uids: Counter[str] = Counter()
        self._by_key: dict[str, dict[Hold, None]] = {}
        self._released: set[str] = set()
        self._removing: dict[str, asyncio.Event] = {}
        self._removals_ended = 0
        self._listeners: list[Callable[[Collection[str] | None], None]] = []

    def want(self, pod: Subject, references: Iterable[str]) -> None:
        """Keep these images for an admitted pod, in place of those it wanted before."""
        keys = keys_for(references)
        if pod in self._wanted and self._wanted[pod].keys == keys:
            return
        self.release(pod)
        self._wanted[pod] = self._open(pod, keys)
        self._wanted_uids[pod.uid] += 1

    def release(self, pod: Subject) -> None:
        """May be repeated."""
        if pod in self._wanted:
            self._wanted_uids[pod.uid] -= 1
            if not self._wanted_uids[pod.uid]:
                del self._wanted_uids[pod.uid]
            self._close(self._wanted.pop(pod))

    def knows(self, pod_uid: str) -> bool:
        """Whether every image that this pod names is held."""
        return pod_uid in self._wanted_uids

    def sources_reported(self) -> None:
        if not self.complete:
            self.complete = True
            self._changed(None)

    def subscribe(self, listener: Callable[[Collection[str] | None], None]) -> None:
        """Hear the names and IDs of each hold that begins or ends, and None when `complete` turns true."""
        self._listeners.append(listener)

    def holder(self, image: Image) -> Subject | None:
        """A pod that holds the image, by any of its names."""
        return next(self.holders(image), None)

    def holders(self, image: Image) -> Iterator[Subject]:
        keys = (*keys_of(image), *sorted(keys_for(image.short_names)))
        return (hold.pod for key in keys for hold in self._by_key.get(key, ()))

    def take_released(self) -> set[str]:
        """The names and IDs let go since the last call: they were in use until now."""
        released, self._released = self._released, set()
        return released

    @contextlib.contextmanager
    def holding(self, pod: Subject, reference: str) -> Iterator[Hold]:
        hold = self._open(pod, keys_for([reference]))
        try:
            yield hold
        finally:
            self._close(hold)

    async def secure(self, hold: Hold, look: Callable[[], Awaitable[Image | None]]) -> Image | None:
        """Look an image up and add it to the hold. No removal has taken, or will take, the one returned."""
        held_id = ""
        while True:
            ended_before = self._removals_ended
            image = await look()
            if image is None or image.id == held_id:
                return image
            held_id = image.id
            self._add(hold, image.id)
            if removal := self._removing.get(image.id):
                await removal.wait()
            if self._removals_ended == ended_before:
                return image

    @contextlib.contextmanager
    def removing(self, image_id: str) -> Iterator[None]:
        """Enter with no `await` since finding that `holder` is None."""
        ended = self._removing[image_id] = asyncio.Event()
        try:
            yield
        finally:
            del self._removing[image_id]
            self._removals_ended += 1
            ended.set()

    def _open(self, pod: Subject, keys: set[str]) -> Hold:
        hold = Hold(pod, set())
        for key in keys:
            self._add(hold, key)
        self._changed(keys)
        return hold

    def _add(self, hold: Hold, key: str) -> None:
        hold.keys.add(key)
        self._by_key.setdefault(key, {})[hold] = None

    def _close(self, hold: Hold) -> None:
        for key in hold.keys:
            del self._by_key[key][hold]
            if not self._by_key[key]:
                del self._by_key[key]
        self._released |= hold.keys
        self._changed(hold.keys)

    def _changed(self, keys: Collection[str] | None) -> None:
        for listener in self._listeners:
            listener(keys)
