"""Everything outside the agent. Each seam is real or simulated, and the agent cannot tell which."""

from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING

from prometheus_client.registry import Collector

from nodeagent.cri.runtime import Runtime
from nodeagent.host.children import ChildProcesses
from nodeagent.host.clock import Clock
from nodeagent.host.logind import Logind
from nodeagent.host.network import Download, Network
from nodeagent.host.seam import Files, Host
from nodeagent.plugins.seam import PluginSockets

if TYPE_CHECKING:
    from nodeagent.cluster.api.seam import ApiServer
    from nodeagent.cluster.auth.credentials import KubeconfigAccess


@dataclass(frozen=True)
class Seams:
    runtime: Runtime
    host: Host
    network: Network
    clock: Clock
    manifests: Files  # the real disk's, even where the host is simulated
    random: Random
    children: ChildProcesses = field(kw_only=True)
    api: "ApiServer | None" = None  # None: the node is in no cluster
    kubeconfig_access: "KubeconfigAccess | None" = field(default=None, kw_only=True)  # None: `api` needs none
    download: Download | None = field(default=None, kw_only=True)  # None: staticPodURL is not read
    plugins: PluginSockets | None = None  # None: no plugin can come, so no socket is opened or watched
    logind: Logind | None = field(default=None, kw_only=True)  # None: no shutdown is announced
    collectors: tuple[Collector, ...] = ()  # what the seams count, for /metrics
