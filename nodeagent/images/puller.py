"""Makes a container's image present, by its pull policy, and holds it until the container exists."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Histogram

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.state import Image
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.credentials import Credential, Keyring, read_keyring
from nodeagent.images.holds import Hold, ImageHolds
from nodeagent.images.pull_queue import Pulled, PullQueue, RateExceeded
from nodeagent.images.users import PER_HANDLER_GATE
from nodeagent.journal import Journal
from nodeagent.model.causes import (
    BackoffCause,
    ImageAbsent,
    PullBackOff,
    PullFailed,
    PullFault,
    StepFailed,
    rpc_error,
)
from nodeagent.model.event import Subject
from nodeagent.model.image_reference import ImageReference, parse_reference
from nodeagent.model.problem import Problem
from nodeagent.model.times import format_duration
from nodeagent.waiting import Live

if TYPE_CHECKING:
    from nodeagent.images.providers import CredentialProviders
    from nodeagent.images.verification import PullVerifier

PULL_ATTEMPTS = 2  # a removal that was under way can take the first copy
DURATION_BUCKETS = (1, 5, 10, 20, 30, 60, 120, 180, 240, 300, 360, 480, 600, 900, 1200, 1800, 2700, 3600)

_MIB, _GIB = 1 << 20, 1 << 30
_SIZE_LABELS = (
    (10 * _MIB, "0-10MB"),
    (100 * _MIB, "10MB-100MB"),
    (500 * _MIB, "100MB-500MB"),
    (_GIB, "500MB-1GB"),
    (5 * _GIB, "1GB-5GB"),
    (10 * _GIB, "5GB-10GB"),
    (20 * _GIB, "10GB-20GB"),
    (30 * _GIB, "20GB-30GB"),
    (40 * _GIB, "30GB-40GB"),
    (60 * _GIB, "40GB-60GB"),
    (100 * _GIB, "60GB-100GB"),
)
# CRI has no status codes for these two: a runtime puts the word at the start of its error.
_NAMED_FAILURES = {
    "RegistryUnavailable": "the registry is unavailable",
    "SignatureValidationFailed": "the signature validation failed",
}
# Nor has it any for these, so the runtime's words are all there is.
_PULL_FAULTS: dict[PullFault, str] = {
    "denied": (
        r"\b40[13] [A-Z]|[Uu]nauthorized|authoriz\w+ failed|authentication required|access denied|denied:"
    ),
    "notFound": r"not found|manifest unknown",
    "diskFull": r"no space left",
    "unreachable": r"dial tcp|no such host|i/o timeout|[Uu]navailable",
}


class ImageError(Exception):
    """Why a container waits for its image. `reason` and `message` are those of this one try."""

    def __init__(self, cause: BackoffCause) -> None:
        self.cause = cause
        if isinstance(cause, PullBackOff):
            self.reason, self.message = cause.pull_reason, cause.output
        else:
            self.reason, self.message = cause.reason, str(cause)
        super().__init__(self.message)


class ImagePuller:
    def __init__(
        self,
        runtime: Runtime,
        host: Host,
        holds: ImageHolds,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        registry: CollectorRegistry,
        providers: "CredentialProviders | None" = None,
        verifier: "PullVerifier | None" = None,
    ) -> None:
        self._providers = providers
        self._verifier = verifier
        self._runtime = runtime
        self._host = host
        self._holds = holds
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._queue = PullQueue(settings, clock)
        self._credential_problems: tuple[Problem, ...] = ()
        self._durations = Histogram(
            "kubelet_image_pull_duration_seconds",
            "Seconds that a container waited for its image to be pulled, the queue included.",
            ["image_size_in_bytes"],
            buckets=DURATION_BUCKETS,
            registry=registry,
        )

    @contextlib.asynccontextmanager
    async def ready(
        self,
        subject: Subject,
        reference: str,
        policy: str,
        sandbox_config: SandboxConfig | None,
        secrets: Sequence[Keyring] = (),
    ) -> AsyncIterator[Image]:
        """The image, safe from collection until the block ends. Raises ImageError or Unavailable."""
        name = self._parse(subject, reference)
        with self._holds.holding(subject, reference) as hold:
            image = (
                None
                if policy == "Always"
                else await self._look(hold, _with_tag(reference, name), sandbox_config)
            )
            own = tuple(each for keyring in secrets for each in keyring.credentials(name))
            if image and await self._may_use(subject, image, reference, name, own):
                verified = " and can be accessed by the pod" if self._verifier else ""
                message = f'Container image "{reference}" already present on machine{verified}'
                self._journal.normal(subject, "Pulled", message)
            elif policy == "Never":
                absent = ImageAbsent(reference, is_withheld=image is not None)
                self._journal.warning(subject, absent.reason, absent)
                raise ImageError(absent)
            else:
                image = await self._pull(hold, reference, name, sandbox_config, own, fresh=policy == "Always")
            yield image

    async def _may_use(
        self, pod: Subject, image: Image, reference: str, name: ImageReference, own: tuple[Credential, ...]
    ) -> bool:
        provided = partial(self._provided, pod, name)
        if not self._verifier or await self._verifier.allows(image, reference, own, provided):
            return True
        # Not an Event: the pod's owner is not to learn that the image is here.
        message = f'Image "{reference}" is on the node, but no credentials of this pod are known to pull it'
        if name.repository in self._settings.value.pulls.verification_allowlist:
            message += f". The allowlist's {name.repository} matches only that very text; use a prefix and /*"
        self._journal.normal(pod, "ImageNotVerified", message)
        return False

    async def _provided(self, pod: Subject, name: ImageReference) -> list[Credential]:
        return await self._providers.lookup(pod, name) if self._providers else []

    def _parse(self, subject: Subject, reference: str) -> ImageReference:
        try:
            return parse_reference(reference)
        except ValueError as error:
            message = (
                f'Failed to apply default image tag "{reference}":'
                f' couldn\'t parse image name "{reference}": {error}'
            )
            raise self._not_inspected(subject, StepFailed(message, "InvalidImageName")) from None

    def _not_inspected(self, subject: Subject, cause: StepFailed) -> ImageError:
        self._journal.warning(subject, "InspectFailed", cause)
        return ImageError(cause)

    def _handler(self, sandbox: SandboxConfig | None) -> str:
        return sandbox.runtime_handler if sandbox and PER_HANDLER_GATE in self._settings.value.gates else ""

    async def _look(self, hold: Hold, reference: str, sandbox: SandboxConfig | None) -> Image | None:
        try:
            return await self._holds.secure(
                hold, lambda: self._runtime.image(reference, self._handler(sandbox))
            )
        except Unavailable:
            raise
        except RuntimeFailure as failure:
            message = f'Failed to inspect image "{reference}": {rpc_error(failure.code, str(failure))}'
            raise self._not_inspected(hold.pod, StepFailed(message, "ImageInspectError")) from None

    async def _pull(
        self,
        hold: Hold,
        reference: str,
        name: ImageReference,
        sandbox: SandboxConfig | None,
        own: tuple[Credential, ...],
        fresh: bool,
    ) -> Image:
        self._journal.normal(hold.pod, "Pulling", f'Pulling image "{reference}"')
        asked_at = self._clock.monotonic()
        # Before the queue, so that a plugin that hangs holds up no other pull.
        provided = await self._provided(hold.pod, name)
        logins = tuple(each.auth for each in own), tuple(each.auth for each in provided)
        for _ in range(PULL_ATTEMPTS):
            try:
                # Only pods with the same credentials of their own share a pull.
                pulled = await self._queue.pull(
                    (str(name), logins, self._handler(sandbox)),
                    lambda: self._fetch(reference, name, sandbox, own, provided),
                    fresh,
                )
            except Unavailable:
                raise
            except (RuntimeFailure, RateExceeded) as failure:
                raise self._failed(hold.pod, reference, str(failure)) from None
            if image := await self._look(hold, pulled.image_id, sandbox):
                self._succeeded(hold.pod, reference, image, pulled, self._clock.monotonic() - asked_at)
                return image
        raise self._failed(hold.pod, reference, "the image was removed as soon as it had been pulled")

    async def _fetch(
        self,
        reference: str,
        name: ImageReference,
        sandbox: SandboxConfig | None,
        own: Sequence[Credential],
        provided: Sequence[Credential],
    ) -> str:
        failures: dict[str, None] = {}
        tagged, handler = _with_tag(reference, name), self._handler(sandbox)
        for each in [*own, *await self._credentials(name), *provided] or [None]:
            fetch = partial(self._runtime.pull_image, tagged, each.auth if each else None, sandbox, handler)
            try:
                return await (
                    self._verifier.pull(reference, handler, each, fetch) if self._verifier else fetch()
                )
            except Unavailable:
                raise
            except RuntimeFailure as failure:
                # As the kubelet quotes it.
                failures[
                    str(failure) if failure.code == "Unknown" else rpc_error(failure.code, str(failure))
                ] = None
        raise RuntimeFailure(f"[{', '.join(failures)}]" if len(failures) > 1 else next(iter(failures)))

    async def _credentials(self, name: ImageReference) -> list[Credential | None]:
        """The node's, in order. The file is read for each pull, so an edit applies at once."""
        keyring = await read_keyring(self._host, self._settings.value.root_dir)
        for problem in keyring.problems:
            if problem not in self._credential_problems:
                self._journal.warning(Subject("File", problem.source), "InvalidCredentials", str(problem))
        self._credential_problems = keyring.problems
        return [*keyring.credentials(name)]

    def _succeeded(self, pod: Subject, reference: str, image: Image, pulled: Pulled, total: float) -> None:
        size_label = next((label for limit, label in _SIZE_LABELS if image.size <= limit), "GT100GB")
        self._durations.labels(size_label).observe(total)
        self._journal.normal(
            pod,
            "Pulled",
            f'Successfully pulled image "{reference}" in {_go_duration(pulled.seconds)}'
            f" ({_go_duration(total)} including waiting). Image size: {image.size} bytes.",
        )

    def _failed(self, pod: Subject, reference: str, error: str) -> ImageError:
        fault: PullFault = next((k for k, words in _PULL_FAULTS.items() if re.search(words, error)), "other")
        self._journal.warning(pod, "Failed", PullFailed(error, reference, fault))
        for reason, meaning in _NAMED_FAILURES.items():
            if error.startswith(reason):
                message = f"image pull failed for {reference} because {meaning}{error.removeprefix(reason)}"
                return ImageError(PullBackOff(message, reference, fault, reason))
        return ImageError(PullBackOff(error, reference, fault, "ErrImagePull"))


def _with_tag(reference: str, name: ImageReference) -> str:
    """The registry is left as written: some runtimes resolve short names their own way."""
    return reference if name.tag or name.digest else f"{reference}:latest"


def _go_duration(seconds: float) -> str:
    return format_duration(int(seconds * 1000) * 1_000_000)
