"""The whole agent on the simulated runtime, under seeded faults."""

import asyncio
import itertools
import random
from collections import Counter

import pytest

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.requests import SandboxConfig
from nodeagent.pods.manifests.decode import pod_from_api
from tests.support.faults.damage import damaged
from tests.support.pods import manifest
from tests.support.sim import DAY, MIB, simulated, until
from tests.support.sim_agent import SimAgent

ROOT = "/var/lib/kubelet"
PODS = f"{ROOT}/pods"
CALLS = (
    *("run_sandbox", "create_container", "start_container", "stop_container", "stop_sandbox"),
    *("remove_container", "remove_sandbox", "container_status", "sandbox_status", "containers", "sandboxes"),
)
MOUNTS = [
    {"name": "memory", "mountPath": "/scratch"},
    {"name": "disk", "mountPath": "/part", "subPath": "part"},
]
VOLUMES = [{"name": "memory", "emptyDir": {"medium": "Memory"}}, {"name": "disk", "emptyDir": {}}]
FAILING = {"exec": {"command": ["false"]}}
SHAPES = {
    "server": {
        "containers": [{"livenessProbe": {"httpGet": {"port": 80}}, "volumeMounts": MOUNTS}],
        "volumes": VOLUMES,
    },
    "layered": {
        "initContainers": [
            {"name": "init", "command": ["sleep", "1"]},
            {"name": "sidecar", "restartPolicy": "Always", "startupProbe": {"tcpSocket": {"port": 80}}},
        ],
        "containers": [{"livenessProbe": {"exec": {"command": ["check"]}, "periodSeconds": 5}}],
    },
    "job": {"restartPolicy": "Never", "containers": [{"command": ["sleep", "2"]}]},
    "task": {"restartPolicy": "OnFailure", "containers": [{"name": "crasher", "livenessProbe": FAILING}]},
    "crasher": {"containers": [{"name": "crasher", "command": ["false"]}]},
}


class Trial:
    def __init__(self, world, seed):
        world.host.add_disk(ROOT, 1000 * MIB)
        world.configure(cluster={"kubeconfig": "/etc/kubernetes/kubeconfig"})
        self.world, self.runtime, self.chance = world, world.runtime, random.Random(seed)
        self.agent = SimAgent(world)
        self.static, self.from_api = {}, {}  # by name: the shape, and the pod
        self.numbers = itertools.count()
        self.doubled = []
        self._count_starts()

    def _count_starts(self):
        start = self.runtime.start_container

        async def counted(container_id):
            try:
                await start(container_id)
            finally:
                await self._note(container_id)

        self.runtime.start_container, self._started = counted, {}

    async def _note(self, container_id):
        process = self.runtime.container(container_id)
        if process.state != "running" or container_id in self._started:
            return
        names = process.sandbox.config.name, process.config.name
        self.doubled += [n for p, n in self._started.values() if n == names and p.state == "running"]
        self._started[container_id] = process, names

    def runs(self):
        """By UID, pod and container. One whose exit code was lost in an outage may rightly be repeated."""
        known = [
            (process, names)
            for process, names in self._started.values()
            if process.status().reason != "Unknown"
        ]
        return Counter((process.sandbox.config.uid, *names) for process, names in known)

    def put(self, name, shape, from_api=False):
        spec, metadata = dict(SHAPES[shape]), {"labels": {"version": str(next(self.numbers))}}
        if from_api:
            metadata |= {"uid": name, "annotations": {"kubernetes.io/config.source": "api"}}
            self.from_api[name] = pod_from_api(manifest(name, metadata, **spec), "api")
            self.report()
        else:
            self.static[name] = shape
            self.agent.add(name, metadata, **spec)

    def take(self, name):
        if self.static.pop(name, None):
            self.agent.remove(name)
        elif self.from_api.pop(name, None):
            self.report()

    def report(self):
        self.agent.want(*self.from_api.values())

    def passing(self):
        return [name for name in (*self.static, *self.from_api) if name.startswith("passing")]

    def stir(self):
        passing, shape = self.passing(), self.chance.choice(sorted(SHAPES))
        if self.chance.random() >= len(passing) / 3:
            self.put(f"passing-{next(self.numbers)}", shape, from_api=self.chance.random() < 0.4)
        elif (name := self.chance.choice(passing)) in self.static and self.chance.random() < 0.5:
            self.put(name, shape)
        else:
            self.take(name)

    async def some_time(self):
        """Stirs, and stops after some seconds or in the middle of what follows a call."""
        self.stir()
        calls = self.runtime.faults.calls
        if self.chance.random() < 0.5:
            await asyncio.sleep(self.chance.choice([0.1, 1, 3, 25]))
            return
        call = self.chance.choice(CALLS[:7])
        before, deadline = calls[call], self.world.clock.monotonic() + 2
        while calls[call] == before and self.world.clock.monotonic() < deadline:
            await asyncio.sleep(0.05)
            for _ in range(40):
                if calls[call] == before:
                    await asyncio.sleep(0)

    async def kill(self, while_down=lambda: None):
        await self.some_time()
        await self.agent.stop()
        while_down()
        await self.agent.start()
        if self.chance.random() < 0.3:
            await asyncio.sleep(8)  # without the API server
        self.report()

    async def damage(self):
        def spoil():
            files = self.world.files
            records = [f"{PODS}/{uid}/nodeagent.json" for uid in files.names(PODS)]
            for path in (*self.chance.sample(records, 2), f"{ROOT}/nodeagent/images.json"):
                if files.info(path):
                    files.write(path, damaged(files.read(path), self.chance))

        await self.kill(spoil)

    async def meanwhile(self):
        await (self.kill() if self.chance.random() < 0.3 else self.some_time())

    async def outage(self):
        await self.some_time()
        self.runtime.stop()
        await self.meanwhile()
        self.runtime.start()

    async def freeze(self):
        sandbox = self.chance.choice([process.sandbox for process, _ in self._started.values()][:6])
        self.runtime.freeze(sandbox.id)
        await self.meanwhile()
        self.runtime.freeze(sandbox.id, False)

    async def time_out(self):
        self.runtime.faults.time_out(self.chance.choice(CALLS), self.chance.randint(1, 3))
        await self.meanwhile()

    async def refuse(self):
        call = self.chance.choice([call for call in CALLS if call != "start_container"])
        self.runtime.faults.fail(call, RuntimeFailure("busy"), self.chance.randint(1, 3))
        await self.meanwhile()

    async def full_disk(self):
        files = self.world.files
        files.allocate(f"{ROOT}/filler", files.disk(ROOT).available)
        await self.meanwhile()
        files.remove(f"{ROOT}/filler")

    async def read_only_disk(self):
        self.world.files.set_read_only(ROOT)
        await self.meanwhile()
        self.world.files.set_read_only(ROOT, False)

    async def clock_jump(self):
        self.world.clock.jump(self.chance.choice([-400 * DAY, -60, 60, 400 * DAY]))
        await self.meanwhile()

    FAULTS = (kill, kill, damage, outage, freeze, time_out, refuse, full_disk, read_only_disk, clock_jump)

    async def traces(self):
        """The pods that have left something, by kind."""
        files, cgroups = self.world.files, self.world.host.cgroups("cgroupfs")
        return {
            "sandboxes": sorted(sandbox.id for sandbox in await self.runtime.sandboxes()),
            "folders": files.names(PODS) + files.names("/var/log/pods"),
            "mounts": sorted(self.world.host.mounts.under(PODS)),
            "cgroups": sorted(cgroups.children(("kubepods", "besteffort"))),
            "tasks": [task.get_name() for task in asyncio.all_tasks() if "passing" in task.get_name()],
        }


@pytest.mark.parametrize("seed", range(2))
@simulated
async def test_faults_restart_double_and_leak_nothing(world, seed):
    trial = Trial(world, seed)
    foreign = await world.runtime.run_sandbox(SandboxConfig("foreign", "default", "foreign"))
    await trial.agent.start()
    for shape in SHAPES:
        trial.put(shape, shape)
    trial.put("api-server", "server", from_api=True)
    await asyncio.sleep(20)
    before, steady = await trial.traces(), len(trial.runs())
    healthy = [trial.agent.process(name) for name in ("server", "layered", "api-server")]

    for fault in (*Trial.FAULTS, *trial.chance.choices(Trial.FAULTS, k=15)):
        await fault(trial)
    world.runtime.faults.heal()
    for name in trial.passing():
        await trial.agent.until(name, lambda status: status.phase != "Pending")
        trial.take(name)
    await until(lambda: len(trial.agent.core.manager.pods()) == len(SHAPES) + 1, within=300)
    await asyncio.sleep(15)

    assert [process.state for process in healthy] == ["running"] * 3
    assert [key for key, count in trial.runs().items() if count > 1 and key[2] != "crasher"] == []
    assert trial.doubled == []
    assert len(trial.runs()) > steady, "no passing pod ever ran"
    assert world.runtime.sandbox(foreign).ready
    assert await trial.traces() == before
