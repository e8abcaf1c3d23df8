"""One of the twins: the kubelet or nodeagent, in a lab of its own, driven through what both offer.

with started("kubelet") as side:                  cluster=False: no API server; and the lab's options
    side.start("--v=2", settings={"maxPods": 9})  waits until it serves; side.spawn(...) does not wait
    side.lab, side.cluster                        see lab.py and cluster.py in tests/support
    side.get("/stats/summary").json()             the secure port, which admits everyone here
    side.stop(), side.kill(), side.log
"""

from contextlib import ExitStack, contextmanager

from nodeagent.lab.blueprint import DROP_INS
from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.testing import kubelet, wait_until, web
from nodeagent.testing.agent import NODEAGENT, TLS_PORT
from tests.support import versions
from tests.support.cluster import Cluster
from tests.support.machine import require_program

KUBELET, OURS = AGENTS = ("kubelet", "nodeagent")
_OPEN_ACCESS = {
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}


class Side:
    def __init__(self, agent, lab, cluster):
        self.agent, self.lab, self.cluster = agent, lab, cluster
        self.program = (require_program("kubelet"),) if agent == KUBELET else NODEAGENT
        self.process = None

    def spawn(self, *flags, settings=None):
        """Without `settings`, those of the last start stay in force."""
        if settings is not None:
            self.lab.write_drop_in("95-case", settings)
        joining = ("--kubeconfig", NODE_KUBECONFIG) if self.cluster else ()
        self.process = self.lab.spawn(*self.program, "--config-dir", DROP_INS, *joining, *flags, log="agent")

    def start(self, *flags, settings=None):
        self.spawn(*flags, settings=settings)

        def serves():
            assert self.process.poll() is None, f"{self.agent} exited:\n{self.log[-4000:]}"
            return self.get("/healthz")

        wait_until(serves, f"{self.agent} to serve", timeout=90)
        return self

    def stop(self):
        return self.process.stop()

    def kill(self):
        return self.process.kill()

    @property
    def log(self):
        return self.lab.log("agent")

    def get(self, path, **request):
        """The keywords are method, body and headers."""
        return self.lab.get(TLS_PORT, path, tls=web.unverified_tls(), **request)


@contextmanager
def started(agent, cluster=True, containerd="2.1", api_server_flags=(), **options):
    """The agent itself is not started yet."""
    with ExitStack() as held:
        lab = held.enter_context(versions.started(containerd, **options))
        kubelet.shield_sysctls(lab)
        lab.write_drop_in("90-twins", kubelet.SETTINGS | _OPEN_ACCESS)
        yield Side(agent, lab, held.enter_context(Cluster(lab, None, api_server_flags)) if cluster else None)
