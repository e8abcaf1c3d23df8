"""The whole simulated agent gives pods what the real kubelet gave them; see tests/cases/topology."""

import asyncio
import json
from contextlib import aclosing

import pytest
from msgspec import structs

from nodeagent.config.load import load
from nodeagent.devices import pod_resources
from nodeagent.plugins.seam import call
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.plugins import SimDevicePlugin, SimPluginSockets
from tests.support.config import HEADER
from tests.support.devices import RESOURCE
from tests.support.parity.topology.case import changes, first_disagreement, held, holdings, recordings
from tests.support.parity.topology.draw import draw
from tests.support.parity.topology.machine import PAGE_KIB
from tests.support.parity.topology.play import device_list, first_devices, is_judged, refusal_in
from tests.support.pods import NODE_NAME
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import PODS, stored

RECORDINGS = recordings()


class Plugin(SimDevicePlugin):
    def __init__(self, devices):
        super().__init__(RESOURCE, devices)
        self._devices = devices

    async def _listings(self, request):
        async for _ in super()._listings(request):
            yield device_list(self._devices)

    async def _preference(self, request):
        return first_devices(request)


def furnish(world, case, folder):
    made_up, machine = case.machine, world.host.machine
    for path, text in made_up.files().items():
        world.files.put(path, text)
    pages = {PAGE_KIB[size] << 10: sum(counts) for size, counts in made_up.huge_pages.items()}
    machine.facts = structs.replace(
        machine.facts, cpus=len(made_up.cpus()), memory=sum(made_up.memory) << 20, huge_pages=pages
    )
    lines = (f"{name}: {json.dumps(value)}\n" for name, value in case.settings.items())
    (folder / "case.conf").write_text(HEADER + "".join(lines))
    world.settings.replace(load([f"--config-dir={folder}", f"--hostname-override={NODE_NAME}"]).settings)
    world.configure(mode="simulate")
    world.files.make_directory(world.settings.value.root_dir)


async def let_go(agent, name):
    await until(lambda: all(view.pod.metadata.name != name for view in agent.core.manager.pods()))


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda recording: str(recording.case.seed))
@simulated
async def test_pods_get_what_the_kubelet_gave_them(world, tmp_path, recording):
    case, api, sockets = recording.case, SimApiServer(world.clock), SimPluginSockets(world.files)
    furnish(world, case, tmp_path)
    root = world.settings.value.root_dir

    async def ask(rpc):
        async with aclosing(sockets.dial(f"{root}/pod-resources/kubelet.sock")) as channel:
            return await call(channel, rpc, rpc.request())

    agent = await SimAgent(world, api, plugins=sockets).start()
    if case.devices:
        world.start(Plugin(case.devices).run(sockets, world.files, f"{root}/device-plugins/case.sock"))
    await asyncio.sleep(5)
    outcomes, before = [held(await ask(pod_resources.GET_ALLOCATABLE))], {}
    for step in case.steps:
        refusal = {}
        if step.containers:
            manifest = step.manifest()
            manifest["spec"]["nodeName"] = NODE_NAME
            api.create(PODS, manifest)
            refusal = refusal_in(await stored(api, step.pod, is_judged))
        if (refusal or not step.containers) and api.get(path := f"{PODS}/{step.pod}"):
            api.delete(path, gracePeriodSeconds=0)
            await let_go(agent, step.pod)
        after = holdings(await ask(pod_resources.LIST))
        outcomes.append(refusal | changes(before, after))
        before = after
    assert not (problem := first_disagreement(case, recording.kubelet, outcomes)), problem


def test_the_recordings_are_of_the_cases_that_their_seeds_give():
    assert len(RECORDINGS) >= 40
    assert [recording.case for recording in RECORDINGS] == [draw(each.case.seed) for each in RECORDINGS]
