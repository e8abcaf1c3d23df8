"""Image credential provider plugins: which to ask for an image, and what to remember of their answers."""

import asyncio
from collections.abc import Hashable
from itertools import chain

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.credentials import Credential, Owner, keyring_of, matches
from nodeagent.images.provider_config import Provider, ProviderConfig
from nodeagent.images.provider_protocol import CacheKeyType, ProviderAnswer, read_answer, request_for
from nodeagent.images.service_accounts import NoIdentity, PodIdentity, ServiceAccounts
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.image_reference import ImageReference
from nodeagent.model.problem import Problem
from nodeagent.waiting import all_of

FAILED = "CredentialProviderFailed"
LATE_SECONDS = 10

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_RUN_BY_HAND = "Run it by hand with a CredentialProviderRequest on stdin: what it prints is never logged."
_CHECK_RIGHTS = "Check that the account exists, and that nodes may ask for tokens with this audience."

_Question = tuple[str, str, PodIdentity | None]  # the provider, the repository, and for whom


class CredentialProviders:
    def __init__(
        self,
        config: ProviderConfig,
        accounts: ServiceAccounts | None,
        children: ChildProcesses,
        host: Host,
        clock: Clock,
        journal: Journal,
        registry: CollectorRegistry,
    ) -> None:
        self._config, self._accounts, self._children, self._host = config, accounts, children, host
        self._clock, self._journal = clock, journal
        self._cache: dict[Hashable, tuple[ProviderAnswer, float]] = {}  # with the time at which it expires
        self._running: dict[
            _Question, tuple[asyncio.Future[ProviderAnswer | Problem], float]
        ] = {}  # since when
        self._failures: dict[str, Problem] = {}  # by provider, until it next answers
        prefix, label = "kubelet_credential_provider", ["plugin_name"]
        self._errors = Counter(f"{prefix}_plugin_errors", "Runs that failed.", label, registry=registry)
        self._seconds = Histogram(
            f"{prefix}_plugin_duration",
            "Seconds that a run took.",
            label,
            registry=registry,
            buckets=_BUCKETS,
        )
        info = Gauge(f"{prefix}_config_info", "The configuration in force.", ["hash"], registry=registry)
        info.labels(config.hash).set(1)

    def problems(self) -> list[Problem]:
        began_by = self._clock.monotonic() - LATE_SECONDS
        late = {name for (name, _, _), (_, since) in self._running.items() if since <= began_by}
        message = f"has not answered for over {LATE_SECONDS} s, and the pulls that need it wait"
        waits = (Problem(message, _RUN_BY_HAND, f"credential provider {name}") for name in sorted(late))
        return [*waits, *self._failures.values(), *self._config.warnings]

    async def lookup(self, pod: Subject, image: ImageReference) -> list[Credential]:
        """In the order to try them. As in the kubelet, a pull goes on without a provider that fails."""
        asked = [p for p in self._config.providers if any(matches(each, image) for each in p.match_images)]
        outcomes = await all_of(self._provide(provider, pod, image) for provider in asked)
        for problem in outcomes:
            if isinstance(problem, Problem):
                self._journal.warning(pod, FAILED, f"Pulling without the {problem}")
        answers = [each for each in outcomes if isinstance(each, tuple)]
        owners = {auth: owner for answer, owner in answers for _, auth in answer.auths}
        keyring = keyring_of(chain.from_iterable(answer.auths for answer, _ in answers))
        return [Credential(auth, owners[auth]) for auth in keyring.lookup(image)]

    async def _provide(
        self, provider: Provider, pod: Subject, image: ImageReference
    ) -> tuple[ProviderAnswer, Owner | None] | Problem | None:
        identity = None
        if (tokens := provider.tokens) and self._accounts:
            try:
                identity = await self._accounts.identity(
                    pod,
                    tokens.service_account_token_audience,
                    tokens.required_service_account_annotation_keys,
                    tokens.optional_service_account_annotation_keys,
                )
            except NoIdentity as error:
                return Problem(str(error), _CHECK_RIGHTS, f"credential provider {provider.name}")
        if tokens and tokens.require_service_account and not identity:
            wanted = ", ".join(tokens.required_service_account_annotation_keys)
            message = f"The credential provider {provider.name} is only for pods with a service account"
            self._journal.normal(
                pod, "CredentialProviderSkipped", message + (wanted and f" that has {wanted}")
            )
            return None
        owner = None
        if identity:
            owner = Owner("ServiceAccount", pod.namespace, identity.account_name, identity.account_uid)
        keys, now = _cache_keys(provider, image, identity), self._clock.monotonic()
        self._cache = {key: kept for key, kept in self._cache.items() if kept[1] > now}
        if kept := next(filter(None, map(self._cache.get, keys.values())), None):
            return kept[0], owner
        outcome = await self._ask_once(provider, image.repository, identity)
        if isinstance(outcome, Problem):
            return outcome
        if outcome.cache_seconds > 0:
            self._cache[keys[outcome.cache_key_type]] = (
                outcome,
                self._clock.monotonic() + outcome.cache_seconds,
            )
        return outcome, owner

    async def _ask_once(
        self, provider: Provider, repository: str, identity: PodIdentity | None
    ) -> ProviderAnswer | Problem:
        """Pods with the same question share a run. If the pod that began it goes, the next begins anew."""
        question = (provider.name, repository, identity)
        while question in self._running:
            shared, _ = self._running[question]
            await asyncio.wait([shared])
            if not shared.cancelled():
                return shared.result()
        shared = asyncio.Future()
        self._running[question] = shared, self._clock.monotonic()
        try:
            shared.set_result(await self._ask(provider, repository, identity))
            return shared.result()
        finally:
            shared.cancel()
            del self._running[question]

    async def _ask(
        self, provider: Provider, repository: str, identity: PodIdentity | None
    ) -> ProviderAnswer | Problem:
        try:
            output = await self._run(provider, request_for(provider, repository, identity))
            answer = read_answer(provider, output, identity)
        except (ChildFailed, ValueError) as error:
            problem = Problem(
                f"failed for {repository}: {error}", _RUN_BY_HAND, f"credential provider {provider.name}"
            )
            self._failures[provider.name] = problem
            return problem
        self._failures.pop(provider.name, None)
        return answer

    async def _run(self, provider: Provider, request: bytes) -> bytes:
        program, began = provider.command[0], self._clock.monotonic()
        try:
            try:  # starting a program on a hung mount would stop the event loop
                await self._host.offload_at(program, self._host.files.info, program)
            except OSError as error:
                raise ChildFailed(f"cannot run {program}: {error.strerror}") from None
            return await self._children.run_plugin(provider.command, provider.environment, request)
        except ChildFailed:
            self._errors.labels(provider.name).inc()
            raise
        finally:
            self._seconds.labels(provider.name).observe(self._clock.monotonic() - began)


def _cache_keys(
    provider: Provider, image: ImageReference, identity: PodIdentity | None
) -> dict[CacheKeyType, Hashable]:
    """The narrowest first. What was given for one service account, or one token, is for no other."""
    is_by_token = provider.tokens and provider.tokens.cache_type == "Token"
    owner = identity if is_by_token or not identity else (identity.account_uid, identity.annotations)
    scopes: dict[CacheKeyType, str] = {"Image": image.repository, "Registry": image.registry, "Global": ""}
    return {key_type: (provider.name, scope, owner) for key_type, scope in scopes.items()}
