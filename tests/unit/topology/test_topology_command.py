"""What `nodeagent topology` draws, with devices aligned beside CPUs and memory."""

import msgspec

from nodeagent.agent.topology_report import topology_report
from nodeagent.cli import ask, topology
from nodeagent.config.settings import ResourceManagerSettings
from nodeagent.sim.plugins import SimDevicePlugin, SimPluginSockets
from tests.support.machine import ROOT
from tests.support.sim import simulated
from tests.support.sim_agent import SimAgent
from tests.support.topology import give_machine, guaranteed, managers

GPU = "example.com/gpu"


async def drawn(agent, monkeypatch, capsys):
    report = await topology_report(agent.core, agent.built.pods, agent.world.host)
    monkeypatch.setattr(ask, "ask", lambda *_: msgspec.json.encode(report))
    assert topology.main([]) == 0
    return capsys.readouterr().out


@simulated
async def test_it_draws_what_the_manual_shows(world, monkeypatch, capsys):
    give_machine(world.host)
    world.configure(resource_managers=managers("single-numa-node", memory=True))
    world.files.make_directory("/var/lib/kubelet")
    sockets, plugin = SimPluginSockets(world.files), SimDevicePlugin(GPU, ["gpu0", "gpu1", "gpu2"])
    plugin.numa_nodes = {"gpu0": [0], "gpu1": [1], "gpu2": [1]}
    agent = await SimAgent(world, plugins=sockets).start()
    world.start(plugin.run(sockets, world.files, "/var/lib/kubelet/device-plugins/gpu.sock"))
    for name, container in (("db", guaranteed(1, "1Gi")), ("train", guaranteed(2, "512Mi", {GPU: 2}))):
        agent.add(name, containers=[container])
        await agent.until(name)
    output = await drawn(agent, monkeypatch, capsys)
    assert f"$ nodeagent topology\n{output}```" in (ROOT / "docs/topology.md").read_text(), output


@simulated
async def test_it_draws_the_machine_though_every_manager_is_off(world, monkeypatch, capsys):
    give_machine(world.host)
    world.configure(resource_managers=ResourceManagerSettings())
    output = await drawn(await SimAgent(world).start(), monkeypatch, capsys)
    assert "none, shared pool 0-7" in output and "[2.|6.] [3.|7.]" in output and "POD" not in output
