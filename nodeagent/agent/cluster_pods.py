"""Wires in the cluster's pods: their source, their supplies and their reports."""

from nodeagent.agent.parts import Parts, Seams
from nodeagent.cluster.api import ApiClient
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.pods.cache import ApiPodCache
from nodeagent.cluster.pods.references import WatchedReferences
from nodeagent.cluster.pods.service_links import ServiceLinks
from nodeagent.cluster.pods.source import ApiPodSource
from nodeagent.cluster.pods.status_manager import StatusManager
from nodeagent.pods.admission import Rejection

_NODE_UNREAD = Rejection(
    "", "Waiting for the Node, whose labels and taints decide what may run", lasting=False
)


def add_cluster_pods(parts: Parts, seams: Seams, api: ApiClient) -> None:
    manager, services, journal = parts.manager, parts.services, parts.journal
    assert manager and services, "an observer joins no cluster"
    settings = parts.settings.value

    def retry_all() -> None:
        for view in manager.pods():
            manager.retry(view.pod.uid)

    links = ServiceLinks(api, seams.host, journal, settings.state_dir, retry_all)
    supplier = WatchedReferences(api, seams.clock, links, manager, services.setup)
    services.setup.supplier = supplier
    remotes = ApiPodCache()
    reporter = StatusManager(api, remotes, manager, parts.node, journal)
    parts.problems.append(reporter.problems)
    troubles = FailingCalls(journal)
    parts.problems.append(troubles.problems)
    source = ApiPodSource(
        api,
        settings.node_name,
        remotes,
        manager,
        seams.clock,
        journal,
        troubles.about("watch the pods"),
        reporter.look_at,
        supplier.edited,
    )
    manager.add_check(lambda pod: None if pod.is_static or parts.node.value.uid else _NODE_UNREAD)
    parts.loops |= {
        "api-pods": source.run,
        "pod-reports": reporter.run,
        "pod-supplies": supplier.run,
        "services": links.run,
    }
