"""The node's own credentials: from --kubeconfig as it changes, or by bootstrap; and their rotation."""

import asyncio
import base64
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NoReturn

import yaml
from msgspec.structs import replace

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.auth.credentials import Credentials, Secrets, read_secrets
from nodeagent.cluster.auth.kubeconfig import Kubeconfig, KubeconfigField, Material, load_kubeconfig
from nodeagent.cluster.certificates.signing import (
    SIGNING_FAILURES,
    CertificateSigning,
    NotSigned,
    Validity,
)
from nodeagent.cluster.certificates.store import PairStore, retry_unsaved
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.metrics import CertificateState
from nodeagent.config.settings import Settings
from nodeagent.documents import MAX_BYTES
from nodeagent.host.children import ChildFailed
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Files
from nodeagent.journal import Journal, StandingProblems
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.times import rfc3339
from nodeagent.waiting import Live

_EXPIRED = "the node's certificate has expired. Join again, with --bootstrap-kubeconfig and a new token."
_SHORTEST_RENEWAL = 5  # seconds; a signer that issues nearly expired certificates must not make us spin
_REREAD_SECONDS = 90  # at the latest: an exec plugin's credential may never be renewed
_BAD_EDIT_PAUSE = 10


class ClientCertificate:
    def __init__(
        self,
        api: ApiClient,
        credentials: Credentials,
        connect: Callable[[Kubeconfig], AbstractAsyncContextManager[ApiClient]],
        signing: CertificateSigning,
        settings: Settings,
        clock: Clock,
        journal: Journal,
        failures: FailingCalls,
    ) -> None:
        """`connect` gives a client for a bootstrap kubeconfig, or raises Refusal over the files it names."""
        self._api, self._credentials, self._host = api, credentials, credentials.host
        self._settings, self._connect, self._signing = settings.cluster, connect, signing
        self._clock, self._journal = clock, journal
        self._store = PairStore(self._host, settings.server.cert_dir, "kubelet-client", clock, failures)
        self._config_failure = failures.about("write the kubeconfig", "CertificateProblem")
        self._failure = failures.about("get a client certificate", "CertificateProblem")
        self._standing = StandingProblems(journal)
        self._text = b""  # of the kubeconfig, when it was last taken up or written
        self._adopting = asyncio.Lock()
        self._config: Kubeconfig | None = None  # None: a bootstrap is needed
        self._validity: Validity | None = None  # None: a token, or nothing that we would act on
        self._uses_stored_pair = False
        self._copied = b""  # the pair in the store, while that is only a copy of the kubeconfig's
        self._unsaved_config = Live(b"")
        self.state = CertificateState()

    def problems(self) -> list[Problem]:
        return self._standing.problems()

    async def load(self) -> None:
        """Makes no call. Raises Refusal if there is neither a kubeconfig nor a way to get one."""
        self._text = await self._read_text()
        try:
            await self._adopt(await self._read(self._settings.kubeconfig))
        except ChildFailed as error:
            remedy = "Check that the Python package cryptography is installed."
            raise Refusal(Problem(f"cannot read the client certificate's dates: {error}", remedy)) from None
        except Refusal as refusal:
            if not self._settings.bootstrap_kubeconfig:
                raise
            try:
                async with self._connect(await self._read_bootstrap()):
                    pass
            except Refusal as second:
                raise Refusal(*refusal.problems, *second.problems) from None

    async def run(self) -> NoReturn:
        backoff = self._signing.backoff(1)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                retry_unsaved(self._store.unsaved, self._store.save), name="save-client-certificate"
            )
            tasks.create_task(retry_unsaved(self._unsaved_config, self._save_config), name="save-kubeconfig")
            tasks.create_task(self._follow_kubeconfig(), name="follow-kubeconfig")
            while True:
                await self._wait_until_due()
                while not await self._try_renewing():
                    await backoff.sleep()
                backoff.reset()
                await asyncio.sleep(_SHORTEST_RENEWAL)
        raise AssertionError("unreachable")

    async def _follow_kubeconfig(self) -> NoReturn:
        while True:
            await self._credentials.reread.wait(_REREAD_SECONDS)
            try:
                async with self._adopting:
                    await self._take_edit()
            except (Refusal, ChildFailed) as error:
                problem = error.problems[0] if isinstance(error, Refusal) else Problem(str(error))
                message = f"{problem.message}; what was read before stays in use"
                self._standing.note("KubeconfigUnusable", replace(problem, message=message))
                await asyncio.sleep(_BAD_EDIT_PAUSE)
            else:
                self._standing.note("KubeconfigUnusable", None)

    async def _take_edit(self) -> None:
        """Raises Refusal, and then changes nothing."""
        if not self._config or self._unsaved_config.value:
            return
        path, text = os.path.abspath(self._settings.kubeconfig), await self._read_text()
        if text and text == self._text:
            return
        config = await self._read(path)
        if config.server != self._config.server:  # it may be another cluster, whose list would stop every pod
            remedy = "Restart the agent to use it."
            raise Refusal(Problem(f"names another server, {config.server}", remedy, path))
        await self._adopt(config)
        self._text = text

    async def _wait_until_due(self) -> None:
        if not (self._config and self._is_current()):
            return
        if not self._settings.rotate_client_certificate:
            await asyncio.Event().wait()
        # As in the kubelet, credentials from elsewhere are exchanged at once for a pair in the store.
        if self._validity and self._uses_stored_pair:
            await self._signing.wait_for_renewal(self._validity)

    def _is_current(self) -> bool:
        return not self._validity or self._validity.ends > self._clock.wall()

    async def _try_renewing(self) -> bool:
        try:
            await self._renew()
        except SIGNING_FAILURES as error:
            self.state.failures += 1
            self._failure.failed(error)
            return False
        self._failure.over()
        until = f", valid until {rfc3339(self._validity.ends)}" if self._validity else ""
        self._journal.normal(NODE, "CertificateIssued", f"Got a client certificate{until}")
        return True

    async def _renew(self) -> None:
        if self._config and self._is_current():
            await self._obtain(self._api)
            async with self._adopting:
                await self._adopt(self._config)
        elif not await self._was_replaced():
            bootstrap = await self._read_bootstrap()
            async with self._connect(bootstrap) as api:
                await self._obtain(api)
            authority = await bootstrap.authority.read(self._host) if bootstrap.authority else b""
            # kubeadm removes the bootstrap files once the node has joined.
            inline = bootstrap.authority and Material(bootstrap.authority.place, authority)
            async with self._adopting:
                self._text = self._kubeconfig_text(bootstrap, authority)
                await self._save_config(self._text)
                await self._adopt(self._with_stored_pair(replace(bootstrap, authority=inline)))

    async def _was_replaced(self) -> bool:
        """Whether someone has put a current certificate in place of the one that has expired."""
        if not self._config:
            return False
        try:
            async with self._adopting:
                await self._adopt(await self._read(self._settings.kubeconfig))
        except Refusal:
            if not self._settings.bootstrap_kubeconfig:
                raise
        return self._is_current()

    async def _obtain(self, api: ApiClient) -> None:
        await self._store.save(await self._signing.obtain_pair(api, ()))

    async def _read_bootstrap(self) -> Kubeconfig:
        if not self._settings.bootstrap_kubeconfig:
            raise NotSigned(_EXPIRED)
        return await self._read(self._settings.bootstrap_kubeconfig)

    async def _read_text(self) -> bytes:
        path = os.path.abspath(self._settings.kubeconfig)
        try:
            return await self._host.offload_at(path, self._host.files.read, path, MAX_BYTES)
        except OSError:
            return b""  # `_read` says why

    async def _read(self, path: str) -> Kubeconfig:
        try:
            return await self._host.offload_at(path, load_kubeconfig, self._host.files, path)
        except OSError as error:
            raise Refusal(
                Problem(f"cannot read this kubeconfig: {error.strerror}", "Check that disk.", path)
            ) from None

    async def _adopt(self, config: Kubeconfig) -> None:
        rotates, validity, pair = self._settings.rotate_client_certificate, None, b""
        in_store = await self._store.read() if rotates else b""
        # A copy does not outrank its original, which someone may be putting right.
        stored = await self._signing.validity_of(in_store) if in_store != self._copied else None
        if is_stored := bool(stored and stored.ends > self._clock.wall()):
            config, validity = self._with_stored_pair(config), stored
        elif rotates or self._settings.bootstrap_kubeconfig:
            secrets = await read_secrets(self._host, config)
            validity, pair = await self._signing.validity_of(secrets.certificate), _as_pair(secrets)
        await self._credentials.use(config)
        self._config, self._validity, self._uses_stored_pair = config, validity, is_stored
        self.state.ends = validity.ends if validity else None
        # kubeadm finishes its work only if it finds the pair, and the first renewal may be far off.
        if rotates and pair and validity and self._is_current() and pair != in_store:
            self._copied = pair
            await self._store.save(pair)

    def _with_stored_pair(self, config: Kubeconfig) -> Kubeconfig:
        unsaved, path = self._store.unsaved.value, self._store.current
        pair = (
            Material(KubeconfigField(path), unsaved)
            if unsaved
            else Material(KubeconfigField(path), file=path)
        )
        return replace(
            config, certificate=pair, key=pair, token=None, plugin=None, login=None, impersonation=()
        )

    async def _save_config(self, text: bytes) -> None:
        path = os.path.abspath(self._settings.kubeconfig)
        try:
            await self._host.offload_at(path, _replace_file, self._host.files, path, text)
        except OSError as error:
            self._config_failure.failed(f"{path}: {error.strerror}. The node goes on without it")
            self._unsaved_config.replace(text)
        else:
            self._config_failure.over()
            self._unsaved_config.replace(b"")

    def _kubeconfig_text(self, bootstrap: Kubeconfig, authority: bytes) -> bytes:
        cluster = {
            "server": bootstrap.server,
            "certificate-authority-data": base64.b64encode(authority).decode(),
            "tls-server-name": bootstrap.server_name,
            "insecure-skip-tls-verify": bootstrap.skip_verify,
            "proxy-url": bootstrap.proxy,
        }
        user = dict.fromkeys(("client-certificate", "client-key"), self._store.current)
        context = {"cluster": "default-cluster", "user": "default-auth", "namespace": "default"}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {
                    "name": context["cluster"],
                    "cluster": {key: value for key, value in cluster.items() if value},
                }
            ],
            "users": [{"name": context["user"], "user": user}],
            "contexts": [{"name": "default-context", "context": context}],
            "current-context": "default-context",
        }
        return yaml.safe_dump(document).encode()


def _as_pair(secrets: Secrets) -> bytes:
    """One file may hold both."""
    return (
        secrets.key
        if secrets.key == secrets.certificate
        else secrets.certificate.rstrip() + b"\n" + secrets.key
    )


def _replace_file(files: Files, path: str, text: bytes) -> None:
    files.make_directory(os.path.dirname(path))
    if (old := files.info(path)) and old.kind == "file":
        files.write(f"{path}.old", files.read(path), 0o600)
    files.write(path, text, 0o600, durable=True)
