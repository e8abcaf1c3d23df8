"""Builds what makes the agent a Node of a cluster, and runs the pods that are bound to it."""

from dataclasses import replace
from functools import partial

from nodeagent.agent.core import Core
from nodeagent.agent.duties import Duties, Loop
from nodeagent.agent.pods import Membership
from nodeagent.agent.seams import Seams
from nodeagent.cluster.api import ApiClient
from nodeagent.cluster.client_certificate import ClientCertificate
from nodeagent.cluster.events import EventPoster
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.lease import LeaseKeeper
from nodeagent.cluster.metrics import ClusterCollector
from nodeagent.cluster.node import NodeReporter, NodeWatcher
from nodeagent.cluster.node_facts import NodeFacts, describe_machine
from nodeagent.cluster.pods.cache import ApiPodCache
from nodeagent.cluster.pods.references import WatchedReferences
from nodeagent.cluster.pods.service_links import ServiceLinks
from nodeagent.cluster.pods.source import ApiPodSource, NodeKnown
from nodeagent.cluster.pods.status_manager import StatusManager
from nodeagent.cluster.reviews import ApiReviewer
from nodeagent.cluster.runtime_classes import follow_runtime_classes
from nodeagent.cluster.serving_certificate import ServingCertificate
from nodeagent.waiting import Live


async def join_cluster(core: Core, seams: Seams, api: ApiClient) -> Membership:
    """Makes no call: the loops do. Raises Refusal over a kubeconfig that cannot be used."""
    node = await _node_half(core, seams, api)
    references, duties = _pod_half(core, seams, api)
    return replace(node, references=references, hooks=(NodeKnown(core.node),), duties=node.duties + duties)


async def _node_half(core: Core, seams: Seams, api: ApiClient) -> Membership:
    host, clock = seams.host, seams.clock
    settings, node, journal = core.settings, core.node, core.journal
    cluster = settings.value.cluster
    calls = FailingCalls(journal)
    certificate = ClientCertificate(api, api.credentials, settings.value, host, clock, journal, calls)
    await certificate.load()
    machine = await host.offload(describe_machine, host, clock.boot_id)
    facts = NodeFacts(machine, node, core.conditions, seams.runtime, core.view, settings)
    watcher = NodeWatcher(api, node, core.pod_cidr, calls)
    reporter = NodeReporter(api.heartbeats, facts, watcher.stored, settings, clock, journal, calls)
    event_lane = api.lane(cluster.event_qps, cluster.event_burst)
    reviewer = ApiReviewer(
        api.lane(cluster.qps, cluster.burst), node.value.name, settings.value.server, calls
    )
    loops: dict[str, Loop] = {
        "client-certificate": certificate.run,
        "node-images": facts.follow_images,
        "node-machine": partial(facts.follow_machine, host, clock.boot_id),
        "node-outages": facts.follow_outages,
        "node-watch": watcher.run,
        "node-status": reporter.run,
        "lease": LeaseKeeper(api.heartbeats, node, settings, clock, calls, api.start_afresh).run,
        "runtime-classes": partial(follow_runtime_classes, api, core.runtime_classes),
        "events": EventPoster(event_lane, node.value.name, core.manager.pods, clock, journal).run,
    }
    serving, pair = None, Live("")
    if cluster.request_serving_certificate:
        serving = ServingCertificate(
            api, node, settings.value.server.cert_dir, pair, host, clock, journal, calls
        )
        loops["serving-certificate"] = serving.run
    core.registry.register(
        ClusterCollector(api.answers, certificate.state, serving.state if serving else None, clock)
    )
    failing = Duties(problem_sources=(calls.problems, api.problems))
    duties = failing + Duties(loops, (api.credentials.problems, certificate.problems))
    return Membership(serving_pair=pair, reviewer=reviewer, failing_calls=failing.problems, duties=duties)


def _pod_half(core: Core, seams: Seams, api: ApiClient) -> tuple[WatchedReferences, Duties]:
    settings, manager, journal = core.settings.value, core.manager, core.journal
    links = ServiceLinks(api, seams.host, journal, settings.state_dir, manager.retry_all)
    references = WatchedReferences(api, seams.clock, links, manager, journal)
    cache, calls = ApiPodCache(), FailingCalls(journal)
    statuses = StatusManager(api, cache, manager, core.node, journal)
    source = ApiPodSource(
        api,
        settings.node_name,
        cache,
        manager,
        partial(core.sources.publish, "api"),
        seams.clock,
        journal,
        calls.about("watch the pods"),
        statuses.look_at,
        references.edited,
    )
    loops = {"api-pods": source.run, "pod-reports": statuses.run, "services": links.run}
    return references, Duties(loops, (statuses.problems, calls.problems))
