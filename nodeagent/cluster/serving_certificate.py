"""serverTLSBootstrap: a serving certificate that the cluster has signed, and its rotation."""

from typing import NoReturn

from nodeagent.cluster.api import ApiClient
from nodeagent.cluster.metrics import CertificateState
from nodeagent.cluster.pacing import Backoff
from nodeagent.cluster.signing import SIGNING_FAILURES, PairStore, obtain_pair, validity_of
from nodeagent.cluster.trouble import Troubles
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.node import Node
from nodeagent.waiting import Live


async def keep_serving_certificate(
    api: ApiClient,
    node: Node,
    cert_dir: str,
    pair_file: Live[str],
    state: CertificateState,
    host: Host,
    clock: Clock,
    journal: Journal,
    troubles: Troubles,
) -> NoReturn:
    """`pair_file` names the file that holds the latest certificate and its key."""
    store = PairStore(host.files, cert_dir, "kubelet-server")
    trouble, backoff = troubles.about("get a serving certificate"), Backoff(2, 32)
    while True:
        try:
            validity = await validity_of(await host.offload(store.read))
            state.ends = validity.ends if validity else None
            if validity and validity.ends > clock.wall():
                pair_file.replace(await host.offload(store.newest))
                await (
                    backoff.sleep()
                )  # a signer that issues nearly expired certificates must not make us spin
                await validity.wait_for_renewal(clock)
            pair = await obtain_pair(api, node.name, (node.name, *node.ips), journal)
            await host.offload(store.save, pair, clock.wall())
        except SIGNING_FAILURES as error:
            state.failures += 1
            trouble.failed(error)
            await backoff.sleep()
        else:
            trouble.over()
            backoff.reset()
