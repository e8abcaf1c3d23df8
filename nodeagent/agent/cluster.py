"""Builds what makes the agent a Node of a cluster, and runs the pods that are bound to it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from nodeagent.agent.core import Core
from nodeagent.agent.duties import Duties, Loop
from nodeagent.agent.pods import Membership
from nodeagent.agent.seams import Seams
from nodeagent.cluster.api.client import ApiClient, RestClient
from nodeagent.cluster.api.seam import ApiServer
from nodeagent.cluster.auth.credentials import Credentials, KubeconfigAccess
from nodeagent.cluster.auth.kubeconfig import Kubeconfig
from nodeagent.cluster.certificates.client import ClientCertificate
from nodeagent.cluster.certificates.serving import ServingCertificate, names_of
from nodeagent.cluster.certificates.signing import CertificateSigning
from nodeagent.cluster.events import EventPoster
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.metrics import CertificateState, ClusterCollector
from nodeagent.cluster.node.announcer import announce_node, announce_system_ooms
from nodeagent.cluster.node.cloud import CloudAddresses
from nodeagent.cluster.node.facts import NodeFacts, describe_machine
from nodeagent.cluster.node.lease import LeaseKeeper
from nodeagent.cluster.node.reporter import NodeReporter, NodeWatcher
from nodeagent.cluster.pods.cache import ApiPodCache
from nodeagent.cluster.pods.references import WatchedReferences
from nodeagent.cluster.pods.service_accounts import ApiServiceAccounts
from nodeagent.cluster.pods.service_links import ServiceLinks
from nodeagent.cluster.pods.source import ApiPodSource, NodeKnown
from nodeagent.cluster.pods.status_manager import StatusManager
from nodeagent.cluster.resource_claims import ApiClaimClient
from nodeagent.cluster.reviews import ApiReviewer
from nodeagent.cluster.runtime_classes import follow_runtime_classes
from nodeagent.cluster.storage.api import ApiStorageClient
from nodeagent.cluster.storage.csi_node import CsiNodeReporter
from nodeagent.cluster.storage.in_use import VolumesInUseReporter
from nodeagent.config.settings import ClusterSettings
from nodeagent.model.node_problems import typed_as
from nodeagent.waiting import Live


async def join_cluster(core: Core, seams: Seams, server: ApiServer) -> Membership:
    """Makes no call: the loops do. Raises Refusal over a kubeconfig that cannot be used."""
    cluster, calls = core.settings.value.cluster, FailingCalls(core.journal)
    api = ApiClient(server, cluster.qps, cluster.burst, seams.random)
    failing = Duties(problem_sources=(calls.problems, api.problems))
    serving_pair = Live("")
    watcher = NodeWatcher(api, core.node, core.pod_cidr, calls)
    names, cloud = await _cloud(core, seams, watcher)
    states, certificates = await _certificates(core, seams, server, api, names, serving_pair, calls)
    node = cloud + await _node(core, seams, api, watcher, calls)
    cache = ApiPodCache()
    references, pods = _pods(core, seams, api, cache, calls)
    name, reviews = core.node.value.name, RestClient(server, "reviews", cluster.qps, cluster.burst)
    events = RestClient(server, "events", cluster.event_qps, cluster.event_burst)
    poster = EventPoster(events, name, core.manager.view, cache, seams.clock, seams.random, core.journal)
    storage, storage_duties = _storage(core, seams, server, watcher, calls)
    return Membership(
        references=references,
        hooks=(NodeKnown(core.node),),
        reported_status=cache.status_of,
        serving_pair=serving_pair,
        reviewer=ApiReviewer(reviews, name, core.settings.value.server, calls),
        service_accounts=ApiServiceAccounts(api, core.manager.view, seams.clock),
        storage=storage,
        claims=ApiClaimClient(RestClient(server, "", cluster.qps, cluster.burst), name),
        failing_calls=failing.problems,
        certificate_ends=lambda: {kind: state.ends for kind, state in states.items()},
        duties=failing + certificates + node + Duties({"events": poster.run}) + pods + storage_duties,
    )


async def _cloud(core: Core, seams: Seams, watcher: NodeWatcher) -> tuple[Live[tuple[str, ...]], Duties]:
    """With the names for the serving certificate."""
    settings = core.settings.value
    if not settings.cluster.external_cloud_provider:
        return names_of(core.node), Duties()
    cloud = CloudAddresses(watcher.stored, core.cloud_ips, seams.host, core.journal, settings.state_dir)
    await cloud.start()
    return cloud.serving_names, Duties(
        {"cloud-addresses": cloud.run}, (typed_as("NodeUninitialized", cloud.problems),)
    )


async def _certificates(
    core: Core,
    seams: Seams,
    server: ApiServer,
    api: ApiClient,
    names: Live[tuple[str, ...]],
    serving_pair: Live[str],
    calls: FailingCalls,
) -> tuple[dict[str, CertificateState], Duties]:
    settings, host, clock, journal = core.settings.value, seams.host, seams.clock, core.journal
    signing = CertificateSigning(settings.node_name, seams.children, clock, seams.random, journal)
    duties, client_state, serving_state = Duties(), CertificateState(), None
    if access := seams.kubeconfig_access:
        connect = partial(_bootstrap_client, seams, access, settings.cluster)
        client = ClientCertificate(api, access.credentials, connect, signing, settings, clock, journal, calls)
        await client.load()
        problems = typed_as(
            "CertificateProblem", lambda: [*access.credentials.problems(), *client.problems()]
        )
        duties += Duties({"client-certificate": client.run}, (problems,))
        client_state, host = client.state, access.credentials.host
    if settings.cluster.request_serving_certificate:
        cert_dir = settings.server.cert_dir
        serving = ServingCertificate(api, signing, names, cert_dir, serving_pair, host, clock, calls)
        duties += Duties({"serving-certificate": serving.run})
        serving_state = serving.state
    core.registry.register(ClusterCollector(server.answers, client_state, serving_state, clock))
    return {"client": client_state} | ({"serving": serving_state} if serving_state else {}), duties


@asynccontextmanager
async def _bootstrap_client(
    seams: Seams, access: KubeconfigAccess, settings: ClusterSettings, kubeconfig: Kubeconfig
) -> AsyncIterator[ApiClient]:
    credentials = Credentials(access.credentials.host, seams.clock, seams.children)
    await credentials.use(kubeconfig)
    async with access.connect(credentials) as server:
        yield ApiClient(server, settings.qps, settings.burst, seams.random)


async def _node(
    core: Core, seams: Seams, api: ApiClient, watcher: NodeWatcher, calls: FailingCalls
) -> Duties:
    host, clock, random, settings, node = seams.host, seams.clock, seams.random, core.settings, core.node
    machine = await host.offload(describe_machine, host, clock.boot_id)
    facts = NodeFacts(
        machine, node, core.conditions, core.is_shutting_down, seams.runtime, core.view, settings
    )
    reporter = NodeReporter(
        api.heartbeats, facts, watcher.stored, core.own_ips, settings, clock, random, core.journal, calls
    )
    loops: dict[str, Loop] = {
        "node-images": facts.follow_images,
        "node-machine": partial(facts.follow_machine, host, clock.boot_id),
        "node-outages": facts.follow_outages,
        "node-watch": watcher.run,
        "node-status": reporter.run,
        "node-events": partial(announce_node, facts, host, settings.value.pods, watcher.stored, core.journal),
        "oom-watcher": partial(announce_system_ooms, host.machine, core.journal),
        "lease": LeaseKeeper(api.heartbeats, node, settings, clock, random, calls, api.start_afresh).run,
        "runtime-classes": partial(follow_runtime_classes, api, core.runtime_classes),
    }
    return Duties(loops)


def _storage(
    core: Core, seams: Seams, server: ApiServer, watcher: NodeWatcher, calls: FailingCalls
) -> tuple[ApiStorageClient, Duties]:
    """With a rate limit of its own, so that asking after claims delays no pod's status."""
    settings = core.settings.value
    api = RestClient(server, "", settings.cluster.qps, settings.cluster.burst)
    drivers = CsiNodeReporter(api, watcher.stored, seams.plugins is not None, seams.random, calls)
    in_use = VolumesInUseReporter(api, watcher.stored, seams.random, calls)
    storage = ApiStorageClient(api, settings.node_name, drivers, in_use, seams.clock)
    return storage, Duties({"csi-node": drivers.run, "volumes-in-use": in_use.run})


def _pods(
    core: Core, seams: Seams, api: ApiClient, cache: ApiPodCache, calls: FailingCalls
) -> tuple[WatchedReferences, Duties]:
    settings, manager, journal = core.settings.value, core.manager, core.journal
    links = ServiceLinks(api, seams.host, journal, settings.state_dir, manager.retry_all)
    keep_certificate = None
    if "PodCertificateRequest" in settings.gates:
        from nodeagent.cluster.pods.certificates import PodCertificates

        keep_certificate = PodCertificates(api, core.node, seams.children, seams.clock, seams.random).keep
    references = WatchedReferences(api, seams.clock, seams.random, links, manager, journal, keep_certificate)
    statuses = StatusManager(api, cache, manager, core.view, core.node, seams.random, journal)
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
        settings.gates,
    )
    loops = {"api-pods": source.run, "pod-reports": statuses.run, "services": links.run}
    return references, Duties(loops, (typed_as("ClusterCallFailing", statuses.problems),))
