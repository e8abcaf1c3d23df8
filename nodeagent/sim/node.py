"""The node that `nodeagent --simulated` runs on."""

import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from random import Random

from msgspec.structs import replace

from nodeagent.agent.seams import Seams
from nodeagent.config.settings import Settings
from nodeagent.host.children import ChildFailed, Subprocesses
from nodeagent.host.files import LinuxFiles
from nodeagent.host.linux import LinuxHost
from nodeagent.host.threads import Threads
from nodeagent.sim.clock import SimClock
from nodeagent.sim.host import SimHost
from nodeagent.sim.network import SimNetwork
from nodeagent.sim.runtime import SANDBOX_IMAGE, SimRuntime

PAUSE_IMAGE = "localhost/pause:1"
SAMPLE_IMAGES = (PAUSE_IMAGE, "localhost/busybox:1", "localhost/unused:1")


class _WithoutTools(Subprocesses):
    """A tool such as mount or iscsiadm would change the real machine."""

    async def run_tool(self, command: Sequence[str], seconds: float | None = None) -> bytes:
        raise ChildFailed(f"a simulated node does not run {command[0]}")


@contextlib.asynccontextmanager
async def simulated_seams(settings: Settings) -> AsyncIterator[Seams]:
    """Nothing is real but the manifests, which are only read, the certificates, and the way to a cluster."""
    clock = SimClock(time.time())
    host = SimHost(clock)
    if settings.cluster.kubeconfig:  # the API server is to reach our real ports
        addressing = host.machine.addressing
        addressing.routed = LinuxHost().machine.addresses() or addressing.routed
    if settings.pods.resolv_conf:
        host.files.put(settings.pods.resolv_conf, "")
    runtime = SimRuntime(host, clock)
    runtime.description = replace(runtime.description, sandbox_image=PAUSE_IMAGE)
    await runtime.remove_image(SANDBOX_IMAGE)
    for name in SAMPLE_IMAGES:
        runtime.preload(name)
    yield Seams(
        runtime,
        host,
        SimNetwork(runtime.answers),
        clock,
        LinuxFiles(Threads()),
        Random(),
        children=_WithoutTools(),
    )
