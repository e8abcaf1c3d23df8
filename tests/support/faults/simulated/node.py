"""The machine, the cluster and the service manager around the agent, for one seed."""

import asyncio
import traceback
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.agent.build import build_agent
from nodeagent.agent.seams import Seams
from nodeagent.config import settings
from nodeagent.config.gates import enabled_gates
from nodeagent.model.problem import Refusal
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.children import SimChildProcesses
from nodeagent.sim.clock import SimClock
from nodeagent.sim.host import SimHost
from nodeagent.sim.images import ROOT as RUNTIME_ROOT
from nodeagent.sim.network import SimNetwork
from nodeagent.sim.plugins import SimDevicePlugin, SimPluginSockets
from nodeagent.sim.runtime import SimRuntime
from nodeagent.waiting import Live
from tests.support.faults.simulated.dra import Claims
from tests.support.faults.simulated.faults import Injector
from tests.support.faults.simulated.gated_fields import GatedFields
from tests.support.faults.simulated.huge_pages import HugePages
from tests.support.faults.simulated.loop import AgentProcess, outside
from tests.support.faults.simulated.pinning import Pinning
from tests.support.faults.simulated.pod_certificates import PodCertificates
from tests.support.faults.simulated.pulls import VerifiedPulls
from tests.support.faults.simulated.reserved_cgroups import ReservedCgroups
from tests.support.faults.simulated.safety import KEPT_IMAGE, Safety
from tests.support.faults.simulated.seams import RUNTIME_TIMEOUT, FaultyApi, FaultyHost, FaultyRuntime
from tests.support.faults.simulated.storage import SECRET, Storage
from tests.support.faults.simulated.workload import DEVICE, HOST_PATH, MANIFESTS, Workload

GIB = 1 << 30
_PLUGIN_SOCKET = "/var/lib/kubelet/device-plugins/example.sock"


class Shape(NamedTuple):
    """What a seed's node has."""

    cluster: bool = False
    plugin: bool = False
    csi: bool = False
    dra: bool = False
    pinning: bool = False
    verified_pulls: bool = False
    reserved_cgroups: bool = False
    huge_pages: bool = False
    gated_fields: bool = False
    certificates: bool = False


class NodeUnderTest:
    FILLABLE = ("/", "/", RUNTIME_ROOT)

    def __init__(self, chance, shape):
        self.chance = chance
        self.trace = []  # of (seconds, words)
        self.failure = ""
        self.updating = asyncio.Lock()
        self.failed = asyncio.Event()
        self.agent = self.process = self._main = self._committed = self._plugin = None
        self._connection = None
        self._time = asyncio.get_running_loop().time
        self._pace = chance.choice((0.0005, 0.005, 0.03))
        self._stalls = chance.choice((0, 0.01))
        self.settings = _settings(chance, shape.cluster)
        self.clock = SimClock()
        self.host = SimHost(self.clock)
        self.host.add_disk("/", 10 * GIB)
        self.host.files.allocate("/usr/system", GIB)
        for mountpoint in (RUNTIME_ROOT, MANIFESTS, HOST_PATH):
            self.host.add_disk(mountpoint, 10 * GIB)
        self.runtime = SimRuntime(self.host, self.clock)
        self.api = SimApiServer(SimClock()) if shape.cluster else None  # its clock never jumps
        if self.api:
            self.api.faults.latency = self.latency
        self.sockets = SimPluginSockets(self.host.files) if shape.plugin or shape.csi or shape.dra else None
        self.children = SimChildProcesses()
        self.has_plugin = shape.plugin
        self.features = []  # in the order in which they add to a pod
        self._add(GatedFields, shape.gated_fields)
        self.huge_pages = self._add(HugePages, shape.huge_pages)
        self.certificates = self._add(PodCertificates, shape.certificates)
        self.storage = self._add(Storage, shape.csi)
        self.claims = self._add(Claims, shape.dra)
        self.pinning = self._add(Pinning, shape.pinning)
        self.pulls = self._add(VerifiedPulls, shape.verified_pulls)
        self._add(ReservedCgroups, shape.reserved_cgroups)
        self.injector = Injector(self)
        self.workload = Workload(self)
        self.safety = Safety(self)

    def _add(self, kind, is_on):
        if not is_on:
            return None
        self.features.append(feature := kind(self))
        return feature

    def turn_on(self, *gates):
        self.settings = replace(self.settings, gates=self.settings.gates | set(gates))

    def latency(self):
        """Of one leg of one call. These draws are what decides the interleaving."""
        draw = self.chance.random()
        if draw < 0.5:
            return 0.3 if draw < self._stalls else 0  # a turn of the loop, which costs less than a timer
        return self._pace * (draw - 0.5) ** 2 * 24

    def note(self, *words):
        self.trace.append((self._time(), words))

    def fail(self, message):
        if not self.failure:
            self.failure = message
            self.note("FAILED", message)
            self.failed.set()

    def describe(self, thing):
        """Of a call's first argument."""
        if not isinstance(thing, str):
            return f"{thing.name} attempt {thing.attempt}"
        return self.safety.name_of(thing)

    async def keep_agent_running(self):
        """As systemd would."""
        self._boot()
        if self.storage:
            outside(self.storage.attach_and_detach())
        if self.claims:
            outside(self.claims.keep_scheduling())
        while True:
            self.process = process = AgentProcess()
            self.note("agent", "starts")
            self.safety.agent_starts()
            if self.pulls:
                self.pulls.look_over()
            self._main = process.start(self._run_agent(process))
            try:
                await process.died.wait()
            finally:
                self._end(process)
            await asyncio.sleep(self.chance.choice((0.1, 1, 6)))
            self.injector.agent_restarts()

    def start_plugin(self):
        self.stop_plugin()
        plugin = SimDevicePlugin(DEVICE, (f"device{number}" for number in range(8)))
        plugin.delay = self.latency()
        self._plugin = outside(plugin.run(self.sockets, self.host.files, _PLUGIN_SOCKET))

    def stop_plugin(self):
        if self._plugin:
            self._plugin.cancel()

    def close(self):
        """Nothing that happens from here on counts."""
        self._end(self.process)
        self.note = self.fail = lambda *_: None

    def terminate(self):
        """SIGTERM. False if there is nobody to send it to."""
        if self.agent and not self._main.cancelling():
            self._is_terminated = True
            return self._main.cancel()
        return False

    def die(self, where):
        """kill -9, or a power cut if that is what the fuse was for."""
        fuse, self.injector.fuse = self.injector.fuse, None
        self._end(self.process)
        if fuse.cuts_power:
            self.injector.fire("power cut", where)
            asyncio.get_running_loop().call_soon(self._cut_power)
        else:
            self.injector.fire("crash at an await" if where == "at an await" else "crash in disk work", where)

    def commit(self):
        """The filesystem writes its journal."""
        self._committed = self.host.checkpoint()

    def flush(self):
        if self.injector.fuse and self.injector.fuse.cuts_power:
            self.commit()

    def _end(self, process):
        process.kill()
        self.safety.agent_ends()
        self.agent = None
        if self._connection:
            self._connection.close()

    def _cut_power(self):
        if self.chance.random() < 0.3:
            self.commit()
        self.safety.power_is_cut()
        was_down = self.runtime.faults.down
        self.runtime.reboot()
        if was_down:
            self.runtime.stop()
        share = self.chance.choice((0, 0.5, 1))
        if emptied := self.host.cut_power(self._committed, lambda: self.chance.random() < share):
            self.injector.fire("power cut empties a file", emptied)
        self.clock.reboot()
        self.host.machine.facts = replace(self.host.machine.facts, boot_time=self.clock.wall())
        if self.chance.random() < 0.5:
            for sandbox in self.safety.finished_sandboxes():
                outside(self.injector.remove_remains(sandbox))
        self._boot()

    def _boot(self):
        if self.has_plugin:
            self.start_plugin()
        for feature in self.features:
            feature.boot()

    async def _run_agent(self, process):
        host = FaultyHost(self, process, self.host)
        runtime = FaultyRuntime(self, process, self.runtime)
        network, random = SimNetwork(self.runtime.answers), Random(self.chance.random())
        self._connection = self.api and self.api.connect()
        seams = Seams(
            *(runtime, host, network, self.clock, host.files, random),
            children=self.children,
            api=self.api and FaultyApi(self, process, self._connection),
            plugins=self.sockets and self.sockets.through(host.files),
        )
        self._is_terminated = False
        try:
            agent = await build_agent(Live(self.settings), seams)
            process.require_alive()
            agent.core.journal.subscribe(lambda event: process.is_dead or self._note_event(event))
            if self.claims:
                self.claims.agent_is_built(agent)
            self.agent = agent
            await agent.run()
        except Refusal as refusal:
            self.note("agent", "refuses to start:", str(refusal))
        except BaseException as error:
            if not process.is_dead and not (
                self._is_terminated and isinstance(error, asyncio.CancelledError)
            ):
                self.fail(f"the agent has died:\n{''.join(traceback.format_exception(error))}")
        finally:
            if not process.is_dead:
                self._end(process)

    def _note_event(self, event):
        self.note("event", event.subject, event.reason, event.message)
        if SECRET in event.message:
            self.fail("an event shows a Secret")


def _settings(chance, in_cluster):
    hard = {"memory.available": settings.Threshold("100Mi", count=100 << 20)}
    if chance.random() < 0.5:
        hard["nodefs.available"] = settings.Threshold("10%", fraction=0.1)
    return settings.Settings(
        runtime_timeout=RUNTIME_TIMEOUT,
        gates=enabled_gates({"ContainerRestartRules": True}),
        pods=settings.PodSettings(
            static_path=MANIFESTS, sync_period=20, first_restart_delay=4, max_restart_delay=16
        ),
        image_gc=settings.ImageGcSettings(
            minimum_age=4, maximum_age=chance.choice((0, 8)), keep=(KEPT_IMAGE,)
        ),
        logs=settings.LogSettings(max_size=1000, max_files=3),
        eviction=settings.EvictionSettings(hard=hard, transition_period=5),
        cluster=settings.ClusterSettings(kubeconfig="/etc/kubernetes/kubelet.conf" if in_cluster else ""),
    )
