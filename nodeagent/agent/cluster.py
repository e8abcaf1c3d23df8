"""Wires the parts that make the agent a Node."""

from contextlib import AsyncExitStack
from functools import partial

from prometheus_client import CollectorRegistry

from nodeagent.agent.parts import Parts, Seams
from nodeagent.cluster.api import ApiClient
from nodeagent.cluster.client_certificate import ClientCertificate
from nodeagent.cluster.credentials import Credentials
from nodeagent.cluster.events import EventPoster
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.lease import LeaseKeeper
from nodeagent.cluster.metrics import ClusterCollector
from nodeagent.cluster.node import NodeReporter, NodeWatcher
from nodeagent.cluster.node_facts import NodeFacts, describe_machine
from nodeagent.cluster.reviews import ApiReviewer
from nodeagent.cluster.runtime_classes import follow_runtime_classes
from nodeagent.cluster.serving_certificate import ServingCertificate


async def join_cluster(
    parts: Parts, seams: Seams, held: AsyncExitStack, registry: CollectorRegistry
) -> ApiClient:
    """Makes no call: the loops do. Raises Refusal over a kubeconfig that cannot be used."""
    host, clock = seams.host, seams.clock
    settings, node, journal = parts.settings, parts.node, parts.journal
    cluster = settings.value.cluster
    troubles = FailingCalls(journal)
    credentials = Credentials(host, clock)
    api = await held.enter_async_context(ApiClient(credentials, cluster.qps, cluster.burst))
    parts.cluster_problems = lambda: [*troubles.problems(), *api.problems()]
    certificate = ClientCertificate(api, credentials, settings.value, host, clock, journal, troubles)
    parts.problems += [parts.cluster_problems, credentials.problems, certificate.problems]
    await certificate.load()

    machine = await host.offload(describe_machine, host, clock.boot_id)
    facts = NodeFacts(machine, node, parts.pressure, seams.runtime, parts.view, settings)
    watcher = NodeWatcher(api, node, parts.pod_cidr, troubles)
    reporter = NodeReporter(api.heartbeats, facts, watcher.stored, settings, clock, journal, troubles)
    event_lane = api.lane(cluster.event_qps, cluster.event_burst)
    review_lane = api.lane(cluster.qps, cluster.burst)
    parts.reviewer = ApiReviewer(review_lane, node.value.name, settings.value.server, troubles)
    parts.loops |= {
        "client-certificate": certificate.run,
        "node-images": facts.follow_images,
        "node-machine": partial(facts.follow_machine, host, clock.boot_id),
        "node-outages": facts.follow_outages,
        "node-watch": watcher.run,
        "node-status": reporter.run,
        "lease": LeaseKeeper(api.heartbeats, node, settings, clock, troubles, api.start_afresh).run,
        "runtime-classes": partial(follow_runtime_classes, api, parts.runtime_classes),
        "events": EventPoster(event_lane, node.value.name, parts.pods, clock, journal).run,
    }
    serving = None
    if cluster.request_serving_certificate:
        cert_dir = settings.value.server.cert_dir
        serving = ServingCertificate(api, node, cert_dir, parts.serving_pair, host, clock, journal, troubles)
        parts.loops["serving-certificate"] = serving.run
    registry.register(
        ClusterCollector(api.answers, certificate.state, serving.state if serving else None, clock)
    )
    return api
