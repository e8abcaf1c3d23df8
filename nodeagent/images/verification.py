"""imagePullCredentialsVerificationPolicy: a pod may use an image that is present only if it could pull it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn, ParamSpec, TypeVar

from nodeagent.config.settings import PullSettings, Settings
from nodeagent.cri.errors import RuntimeFailure, TimedOut, Unavailable
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Change, Image
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.credentials import Credential
from nodeagent.images.pull_records import INTENT_SECONDS, Access, PullRecords
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.image_reference import parse_reference
from nodeagent.waiting import Wakeup

P = ParamSpec("P")
T = TypeVar("T")

MAX_SECRETS = 100  # beyond which a record takes no Secret that has only matched, and not pulled


def is_exempt(settings: PullSettings, reference: str, is_preloaded: bool) -> bool:
    """As in kubelet 1.34, the allowlist is held against the name as the pod spells it, with its tag."""
    match settings.verification_policy:
        case "NeverVerify":
            return True
        case "NeverVerifyPreloadedImages":
            return is_preloaded
    return any(
        reference.startswith(pattern[:-1]) if pattern.endswith("/*") else reference == pattern
        for pattern in settings.verification_allowlist
    )


class PullVerifier:
    def __init__(
        self,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        settings: Settings,
        clock: Clock,
        journal: Journal,
    ) -> None:
        self._runtime, self._view, self._host = runtime, view, host
        self._settings, self._clock, self._journal = settings.pulls, clock, journal
        self._records = PullRecords(host.files, settings.root_dir)
        self._lock = asyncio.Lock()  # nobody may look between the end of an intent and its record
        self._under_way: Counter[str] = Counter()  # pulls, by reference
        self._interrupted: set[str] = set()  # of those, the ones whose intent must outlast them
        self._newly_pulled: set[str] = set()  # IDs that the last listing of images may lack
        self._wakeup = Wakeup()
        view.subscribe(self._on_hint)

    async def allows(
        self,
        image: Image,
        reference: str,
        secrets: Sequence[Credential],
        provided: Callable[[], Awaitable[Sequence[Credential]]],
    ) -> bool:
        """Whether the pod may use it without a pull. Providers are asked only if they could decide that."""
        if is_exempt(self._settings, reference, is_preloaded=False):
            return True
        repository = parse_reference(reference).repository
        access: Access | None = Access()
        async with self._lock:
            with contextlib.suppress(OSError):
                access = await self._on_disk(self._records.access, image, reference, repository)
        if access is None:
            return is_exempt(self._settings, reference, is_preloaded=True)
        if access.node_pods_accessible:
            return True
        if secret := next(filter(access.admits, secrets), None):
            # So that it still counts when its password has changed.
            if access.granted_to(secret) != access and len(access.kubernetes_secrets or ()) < MAX_SECRETS:
                await self._grant(image, repository, secret)
            return True
        return bool(access.kubernetes_service_accounts) and any(map(access.admits, await provided()))

    async def pull(
        self, reference: str, handler: str, credential: Credential | None, fetch: Callable[[], Awaitable[str]]
    ) -> str:
        """Runs `fetch`, which pulls with `credential`, and records that. Raises RuntimeFailure."""
        await self._begin(reference)
        is_settled = False
        try:
            try:
                pulled = await fetch()
            except RuntimeFailure as failure:
                is_settled = not isinstance(failure, Unavailable | TimedOut)
                raise
            if image := await self._runtime.image(pulled, handler):
                is_settled = await self._grant(image, parse_reference(reference).repository, credential)
            return pulled
        finally:
            await self._end(reference, is_settled)

    async def run(self) -> NoReturn:
        """Records go with their images, whoever removes those."""
        while True:
            await self._view.connected()
            with contextlib.suppress(RuntimeFailure, OSError):  # each is reported elsewhere
                await self._prune()
            await self._wakeup.wait(INTENT_SECONDS)

    def _on_hint(self, change: Change) -> None:
        if change.topic == "images":
            self._wakeup.set()

    async def _prune(self) -> None:
        self._newly_pulled.clear()
        listed_at = self._clock.monotonic()
        images = await self._runtime.images()
        async with self._lock:
            await self._on_disk(self._records.keep_only, self._newly_pulled | {each.id for each in images})
            under_way, now = list(self._under_way), self._clock.wall()
            await self._on_disk(self._records.settle, images, under_way, now, listed_at)

    async def _begin(self, reference: str) -> None:
        async with self._lock:
            try:
                is_first = reference not in self._under_way
                if is_first and await self._on_disk(self._records.add_intent, reference):
                    self._interrupted.add(reference)
            except OSError as error:
                message = f'Failed to record image pull intent for container image "{reference}": {error}'
                raise RuntimeFailure(message) from None
            self._under_way[reference] += 1

    async def _end(self, reference: str, is_settled: bool) -> None:
        """The last pull of a reference removes the intent, or leaves it to `_prune`."""
        try:
            if not is_settled:
                self._interrupted.add(reference)
                return
            async with self._lock:
                if self._under_way[reference] == 1 and reference not in self._interrupted:
                    with contextlib.suppress(OSError):
                        await self._on_disk(self._records.remove_intent, reference)
        finally:
            self._under_way -= Counter([reference])
            self._interrupted.intersection_update(self._under_way)

    async def _grant(self, image: Image, repository: str, credential: Credential | None) -> bool:
        async with self._lock:
            self._newly_pulled.add(image.id)
            try:
                await self._on_disk(self._records.grant, image.id, repository, credential, self._clock.wall())
            except OSError:
                return False
        return True

    async def _on_disk(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await self._host.offload_at(self._records.folder, work, *args, **kwargs)
        except OSError as error:
            message = f"cannot use it ({error.strerror}); until that is fixed, pods pull their images again"
            self._journal.warning(
                Subject("File", error.filename or self._records.folder), "PullRecordUnusable", message
            )
            raise
