"""serverTLSBootstrap: a serving certificate that the cluster has signed, and its rotation."""

import asyncio
import contextlib
from typing import NoReturn

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.certificates.signing import SIGNING_FAILURES, CertificateSigning
from nodeagent.cluster.certificates.store import PairStore, retry_unsaved
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.metrics import CertificateState
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.model.node import Node
from nodeagent.waiting import Live

_SHORTEST_RENEWAL = 2  # seconds; a signer that issues nearly expired certificates must not make us spin


def names_of(node: Live[Node]) -> Live[tuple[str, ...]]:
    """Those to serve under, where no cloud decides them."""

    def now() -> tuple[str, ...]:
        return (node.value.name, *node.value.ips) if node.value.ips else ()

    names = Live(now())
    node.subscribe(lambda: names.replace(now()))
    return names


class ServingCertificate:
    def __init__(
        self,
        api: ApiClient,
        signing: CertificateSigning,
        names: Live[tuple[str, ...]],
        cert_dir: str,
        issued: Live[str],
        host: Host,
        clock: Clock,
        failures: FailingCalls,
    ) -> None:
        """It waits while `names` is empty. `issued` gets the latest certificate and its key, as PEM."""
        self._api, self._names, self._issued, self._clock, self._signing = api, names, issued, clock, signing
        self._store = PairStore(host, cert_dir, "kubelet-server", clock, failures)
        self._failure = failures.about("get a serving certificate", "CertificateProblem")
        self._round: asyncio.Timeout | None = None
        self._granted: tuple[bytes, tuple[str, ...]] = (b"", ())  # the last pair, and the names asked for
        self.state = CertificateState()
        names.subscribe(self._end_round)

    async def run(self) -> NoReturn:
        backoff = self._signing.backoff(2)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(retry_unsaved(self._store.unsaved, self._store.save), name="save-serving-pair")
            while True:
                try:
                    await self._renew_when_due()
                except SIGNING_FAILURES as error:
                    self.state.failures += 1
                    self._failure.failed(error)
                    await backoff.sleep()
                else:
                    self._failure.over()
                    backoff.reset()
        raise AssertionError("unreachable")

    async def _renew_when_due(self) -> None:
        """Returns early when the node's addresses change: a request for the old ones is of no use."""
        stored = await self._store.read()
        validity = await self._signing.validity_of(stored)
        self.state.ends = validity.ends if validity else None
        current = validity if validity and validity.ends > self._clock.wall() else None
        if current:
            self._issued.replace(stored.decode(errors="replace"))
            await asyncio.sleep(_SHORTEST_RENEWAL)
        names, pair = self._names.value, b""
        # A signer may leave out names that it was asked for. Asking again would not help.
        fits = current and (set(names) <= set(current.names) or (stored, names) == self._granted)
        with contextlib.suppress(TimeoutError):
            try:
                async with asyncio.timeout(None) as self._round:
                    if not names:
                        await asyncio.Event().wait()
                    if current and fits:
                        await self._signing.wait_for_renewal(current)
                    pair = await self._signing.obtain_pair(self._api, names)
            finally:
                self._round = None
        if pair:
            self._granted = (pair, names)
            await self._store.save(pair)

    def _end_round(self) -> None:
        if self._round and not self._round.expired():
            self._round.reschedule(0)
