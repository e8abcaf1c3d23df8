"""Pods, stats and eviction all use the driver in force: the runtime's if it names one."""

import asyncio

import pytest
from msgspec.structs import replace

from nodeagent.stats.cadvisor.surveyor import CgroupSurveyor
from tests.support.pressure import pressure_node
from tests.support.sim import simulated, until

KUBEPODS = {"cgroupfs": "/kubepods", "systemd": "/kubepods.slice"}


async def node_with(world, configured, of_runtime):
    world.configure(cgroups={"driver": configured})
    node = await pressure_node(world, start=False)
    name_driver(node, of_runtime)
    return await node.start()


def name_driver(node, driver):
    node.runtime.description = replace(node.runtime.description, cgroup_driver=driver)


def top_of(node, name):
    return "/" + node.process(name).sandbox.config.cgroup_parent.split("/")[1]


async def measured_tops(node):
    """By the summary, /metrics/cadvisor and the allocatable signal."""
    world, core = node.world, node.core
    surveyor = CgroupSurveyor(node.runtime, core.view, world.host, core.layouts, core.settings, world.clock)
    world.start(surveyor.run())
    await node.impose("allocatableMemory.available=1Gi")
    return {
        (await core.sampler.fresh()).sample.node.system["pods"].cgroup,
        (await surveyor.fresh()).sample.rows[1].identity.id,
        core.overrides.in_force.value[-1].source[1],
    }


@pytest.mark.parametrize(
    ("configured", "of_runtime", "in_force"),
    [("systemd", "cgroupfs", "cgroupfs"), ("cgroupfs", "systemd", "systemd"), ("systemd", "", "systemd")],
)
@simulated
async def test_everything_uses_one_driver(world, configured, of_runtime, in_force):
    node = await node_with(world, configured, of_runtime)
    await node.run("web")
    assert {top_of(node, "web")} == await measured_tops(node) == {KUBEPODS[in_force]}


@simulated
async def test_an_observer_uses_the_runtimes_driver_too(world):
    node = await node_with(world, "systemd", "cgroupfs")
    await node.run("web")
    await node.stop()
    world.configure(mode="observe")
    await node.start()
    await node.core.view.connected()
    assert await measured_tops(node) == {"/kubepods"}


@simulated
async def test_after_the_runtime_changes_its_driver_new_sandboxes_follow_and_old_ones_stay(world):
    node = await node_with(world, "cgroupfs", "cgroupfs")
    await node.run("old")
    node.runtime.stop()
    await asyncio.sleep(5)
    name_driver(node, "systemd")
    node.runtime.start()
    await node.run("new")
    assert (top_of(node, "new"), await measured_tops(node)) == ("/kubepods.slice", {"/kubepods.slice"})
    uid, made_in, create = node.view("old").pod.uid, [], node.runtime.create_container

    async def noted(sandbox_id, config, sandbox):
        made_in.append(sandbox.cgroup_parent)
        return await create(sandbox_id, config, sandbox)

    node.runtime.create_container = noted
    node.process("old").exit(1)
    await until(lambda: node.container("old").restart_count == 1)
    assert made_in[-1].endswith(uid)  # in the sandbox that it has
    node.process("old").sandbox.die()
    await until(lambda: node.container("old").restart_count == 2)
    assert top_of(node, "old") == "/kubepods.slice"
    node.remove("old")
    await until(lambda: node.messages("Removed"))
    assert [path for path in world.host.machine.cgroups if uid[:8] in path] == []
