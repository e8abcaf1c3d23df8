"""What every pod worker is given to work with."""

from dataclasses import dataclass

from nodeagent.config.settings import Settings
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.network import Network
from nodeagent.host.seam import Host
from nodeagent.images.puller import ImagePuller
from nodeagent.journal import Journal
from nodeagent.model.node import Node
from nodeagent.pods.lifecycle.meters import PodMeters
from nodeagent.pods.logs.rotation import LogRotator
from nodeagent.pods.setup.pod_setup import PodSetup
from nodeagent.pods.setup.pull_secrets import PullSecrets
from nodeagent.waiting import Live


@dataclass(frozen=True)
class Services:
    settings: Live[Settings]
    node: Live[Node]
    runtime: Runtime
    view: RuntimeView
    host: Host
    network: Network
    clock: Clock
    journal: Journal
    puller: ImagePuller
    setup: PodSetup
    logs: LogRotator
    meters: PodMeters
    pull_secrets: PullSecrets
