"""nodeagent.testing's Cluster, with what only our own tests need."""

from contextlib import asynccontextmanager

from nodeagent import testing
from nodeagent.cluster.api.transport import HttpApiServer
from nodeagent.cluster.auth.credentials import Credentials
from nodeagent.cluster.auth.kubeconfig import load_kubeconfig
from nodeagent.host.children import Subprocesses
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.lab import control_plane
from nodeagent.testing.plugin import require


@asynccontextmanager
async def connected(kubeconfig):
    """The real API server seam."""
    credentials = Credentials(LinuxHost(), SystemClock(), Subprocesses())
    await credentials.use(kubeconfig)
    async with HttpApiServer(credentials) as server:
        yield server


class Cluster(testing.Cluster):
    def __enter__(self):
        require(control_plane.obstacles())
        return super().__enter__()

    def kubeconfig(self):
        """The administrator's, for `connected`."""
        return load_kubeconfig(LinuxHost().files, self.publish())
