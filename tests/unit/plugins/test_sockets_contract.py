"""What the real and the simulated plugin sockets must both do."""

import asyncio
import errno
import tempfile
from contextlib import AsyncExitStack, aclosing

import pytest
from google.protobuf import descriptor_pool

from nodeagent.devices import plugin, pod_resources, registration
from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.registration import DevicePluginHandler, RegistrationServer
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.journal import Journal
from nodeagent.model.node import Node
from nodeagent.plugins import registry
from nodeagent.plugins.grpc_sockets import GrpcPluginSockets
from nodeagent.plugins.registry import PluginRegistry
from nodeagent.plugins.seam import PluginAway, PluginFailure, Rpc, call
from nodeagent.plugins.stubs.deviceplugin_pb2 import Device
from nodeagent.sim.clock import SimClock, run_simulated
from nodeagent.sim.host import SimHost
from nodeagent.sim.plugins import SimDevicePlugin, SimPluginSockets
from nodeagent.waiting import Live
from tests.support.devices import RESOURCE
from tests.support.sim import until

ECHO, HANG, REFUSE, COUNT, FOLLOW, ABSENT = (
    Rpc("test.Service", name, Device, Device)
    for name in ("Echo", "Hang", "Refuse", "Count", "Follow", "Absent")
)


class Rig:
    def __init__(self, sockets, host, clock, folder):
        self.sockets, self.host, self.clock, self.files = sockets, host, clock, host.files
        self.folder, self.path = folder, f"{folder}/a.sock"
        self.held = AsyncExitStack()
        self.hanging = 0  # handlers

    def dial(self, path=None):
        channel = self.sockets.dial(path or self.path)
        self.held.push_async_callback(channel.aclose)
        return channel

    def start(self, coroutine):
        task = asyncio.create_task(coroutine)
        self.held.push_async_callback(stop, task)
        return task

    def serve(self, name="first", path=None):
        async def echo(request):
            return Device(ID=request.ID, health=name)

        async def hang(_):
            self.hanging += 1
            try:
                await asyncio.Event().wait()
            finally:
                self.hanging -= 1

        async def refuse(_):
            raise PluginFailure("too hot")

        async def count(_):
            for number in "123":
                yield Device(ID=number)

        async def follow(request):
            yield request
            await hang(request)

        handlers = [ECHO.answered_by(echo), HANG.answered_by(hang), REFUSE.answered_by(refuse)]
        return self.sockets.serve(
            path or self.path, [*handlers, COUNT.streamed_by(count), FOLLOW.streamed_by(follow)]
        )


async def stop(task):
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def who_answers(channel, patient=False):
    return (await call(channel, ECHO, Device(), patient)).health


def on_both(test):
    async def main(rig):
        async with rig.held:
            await test(rig)

    @pytest.mark.parametrize("kind", ["real", "simulated"])
    def run(kind):
        if kind == "real":
            with tempfile.TemporaryDirectory() as folder:  # pytest's own can be too long for a socket
                asyncio.run(main(Rig(GrpcPluginSockets(), LinuxHost(), SystemClock(), folder)))
        else:
            host = SimHost(clock := SimClock())
            host.files.make_directory("/top")
            run_simulated(main(Rig(SimPluginSockets(host.files), host, clock, "/top")))

    return run


@on_both
async def test_a_call_is_answered_and_a_stream_ends(rig):
    async with rig.serve():
        assert await call(rig.dial(), ECHO, Device(ID="a")) == Device(ID="a", health="first")
        assert [each.ID async for each in rig.dial().stream(COUNT, Device())] == ["1", "2", "3"]


@on_both
async def test_a_refusal_and_an_unknown_method_are_failures_but_no_absence(rig):
    async with rig.serve():
        for rpc, text in ((REFUSE, "Refuse: too hot"), (ABSENT, "Absent: Method not found!")):
            with pytest.raises(PluginFailure) as raised:
                await call(rig.dial(), rpc, Device())
            assert (raised.type, str(raised.value)) == (PluginFailure, text)


@on_both
async def test_the_socket_is_a_file_for_as_long_as_it_is_served(rig):
    async with rig.serve():
        assert rig.files.info(rig.path).kind == "socket"
    assert rig.files.info(rig.path) is None


@on_both
async def test_where_nobody_listens_only_a_patient_call_waits(rig):
    patient = rig.start(who_answers(rig.dial(), patient=True))
    with pytest.raises(PluginAway, match="Echo: the plugin is unavailable"):
        await who_answers(rig.dial())
    async with rig.serve():
        assert await patient == "first"


@on_both
async def test_a_handler_is_cancelled_with_its_caller(rig):
    async with rig.serve():
        pending = rig.start(call(rig.dial(), HANG, Device()))
        await until(lambda: rig.hanging)
        await stop(pending)
        assert pending.cancelled()
        await until(lambda: not rig.hanging)
        async with aclosing(rig.dial().stream(FOLLOW, Device())) as stream:
            await anext(stream)
            await until(lambda: rig.hanging)
        await until(lambda: not rig.hanging)


async def calls_under_way(rig, channel):
    stream = channel.stream(FOLLOW, Device())
    await anext(stream)
    calls = [rig.start(call(channel, HANG, Device())), asyncio.ensure_future(anext(stream))]
    await until(lambda: rig.hanging == 2)
    return calls


@on_both
async def test_closing_a_channel_ends_its_calls_and_refuses_more(rig):
    async with rig.serve():
        calls = await calls_under_way(rig, channel := rig.dial())
        await channel.aclose()
        await channel.aclose()
        for each in (*calls, who_answers(channel), who_answers(channel, patient=True)):
            with pytest.raises(PluginAway, match="has gone"):
                await each


@on_both
async def test_a_server_that_ends_is_away_and_the_channel_finds_its_successor(rig):
    async with rig.serve():
        calls = await calls_under_way(rig, channel := rig.dial())
    for each in calls:
        with pytest.raises(PluginAway):
            await each
    await until(lambda: not rig.hanging)
    async with rig.serve("second"):
        assert await who_answers(channel, patient=True) == "second"


@on_both
async def test_a_connection_outlives_the_file(rig):
    async with rig.serve():
        await who_answers(channel := rig.dial())
        rig.files.remove(rig.path)
        assert await who_answers(channel) == "first"
        with pytest.raises(PluginAway):
            await who_answers(rig.dial())


@on_both
async def test_a_new_socket_takes_the_place_of_an_old_one_and_a_link_leads_to_it(rig):
    rig.files.link("a.sock", f"{rig.folder}/link")
    async with rig.serve(), rig.serve("second"):
        assert await who_answers(rig.dial(f"{rig.folder}/link")) == "second"


@on_both
async def test_no_socket_is_made_over_a_file_without_a_folder_or_at_too_long_a_path(rig):
    rig.files.write(rig.path, b"kept")
    long = f"{rig.folder}/".ljust(108, "x")
    codes = {rig.path: errno.EINVAL, f"{rig.folder}/none/a.sock": errno.EINVAL, long: errno.ENAMETOOLONG}
    for path, code in codes.items():
        with pytest.raises(OSError) as raised:
            await rig.held.enter_async_context(rig.serve(path=path))
        assert raised.value.errno == code
    assert rig.files.read(rig.path) == b"kept"
    with pytest.raises(PluginFailure, match="107 bytes"):
        rig.dial(long)
    async with rig.serve(path=long[:-1]):
        assert await who_answers(rig.dial(long[:-1])) == "first"


@on_both
async def test_the_simulated_device_plugin_registers_both_ways_and_again_after_a_restart(rig):
    def start_agent():
        node, journal = Live(Node("node", (), {}, {}, {})), Journal(rig.clock)
        inventory = DeviceInventory(node, rig.clock, journal)
        handlers = {registration.DEVICE_PLUGIN: DevicePluginHandler(inventory, rig.sockets)}
        parts = (
            RegistrationServer(rig.folder, inventory, rig.sockets, rig.host, journal),
            PluginRegistry(rig.folder, handlers, rig.sockets, rig.host, journal),
        )
        return node, [rig.start(part.run()) for part in parts]

    calling, found = SimDevicePlugin(RESOURCE, "ab"), SimDevicePlugin("example.com/other", "abc")
    node, tasks = start_agent()
    await until(lambda: rig.files.info(f"{rig.folder}/device-plugins/kubelet.sock"))
    rig.start(calling.run(rig.sockets, rig.files, f"{rig.folder}/device-plugins/a.sock"))
    running = rig.start(found.run(rig.sockets, rig.files, f"{rig.folder}/plugins_registry/b.sock"))
    await until(lambda: node.value.allocatable == {RESOURCE: 2, found.resource: 3})
    await until(lambda: calling.registrations == found.registrations == [""])
    calling.set_health(a=False)
    await until(lambda: node.value.allocatable[RESOURCE] == 1)
    for task in tasks:
        await stop(task)
    node, _ = start_agent()
    await until(lambda: node.value.allocatable == {RESOURCE: 1, found.resource: 3})
    await until(lambda: calling.registrations == found.registrations == ["", ""])
    await stop(running)
    await until(lambda: node.value.allocatable[found.resource] == 0)


@pytest.mark.parametrize("module", [plugin, pod_resources, registration, registry])
def test_each_call_is_declared_as_in_its_proto_file(module):
    rpcs = [value for value in vars(module).values() if isinstance(value, Rpc)]
    assert rpcs
    for rpc in rpcs:
        method = descriptor_pool.Default().FindMethodByName(f"{rpc.service}.{rpc.name}")
        assert (method.input_type, method.output_type) == (rpc.request.DESCRIPTOR, rpc.response.DESCRIPTOR)
