"""Which handler gets a socket, and for how long."""

import asyncio
from contextlib import asynccontextmanager

from nodeagent.plugins.registry import GET_INFO, NOTIFY_STATUS, PluginRegistry
from nodeagent.plugins.seam import PluginFailure
from nodeagent.plugins.stubs.pluginregistration_pb2 import PluginInfo, RegistrationStatusResponse
from nodeagent.sim.plugins import SimPluginSockets
from tests.support.sim import MINUTE, simulated, until

FOLDER = "/root-dir/plugins_registry"


class Handler:
    refusal_reason, is_confined = "Refused", True

    def __init__(self):
        self.connected, self.followed, self.refusal = {}, [], ""

    def validate(self, name, versions):
        pass

    @asynccontextmanager
    async def connect(self, name, endpoint, versions):
        async def follow():
            self.followed.append(name)
            await asyncio.Event().wait()

        if self.refusal:
            raise PluginFailure(self.refusal)
        self.connected[name] = endpoint
        try:
            yield follow
        finally:
            del self.connected[name]


def start_registry(world, **handlers):
    """Returns the call that starts a plugin, which in turn returns the errors that it is told."""
    sockets = SimPluginSockets(world.files)
    world.files.make_directory(FOLDER)
    world.start(PluginRegistry("/root-dir", handlers, sockets, world.host, world.journal).run())

    def start_plugin(name, kind, hangs_in=None, **fields):
        told = []

        async def info(_):
            await asyncio.sleep(MINUTE if hangs_in is GET_INFO else 0)
            return PluginInfo(type=kind, name=name, **fields)

        async def note(status):
            await asyncio.sleep(MINUTE if hangs_in is NOTIFY_STATUS else 0)
            told.append(status.error)
            return RegistrationStatusResponse()

        async def run():
            handlers = [GET_INFO.answered_by(info), NOTIFY_STATUS.answered_by(note)]
            async with sockets.serve(f"{FOLDER}/{name}", handlers):
                await asyncio.Event().wait()

        world.start(run())
        return told

    return start_plugin


@simulated
async def test_each_socket_goes_to_the_handler_of_its_type_until_it_is_removed(world):
    csi, dra = Handler(), Handler()
    start_plugin = start_registry(world, CSIPlugin=csi, DRAPlugin=dra)
    start_plugin("disk", "CSIPlugin", endpoint="/root-dir/plugins/csi.sock")
    start_plugin("gpu", "DRAPlugin")
    told = start_plugin("odd", "Other")
    await asyncio.sleep(10 * MINUTE)
    assert (csi.connected, dra.connected) == (
        {"disk": "/root-dir/plugins/csi.sock"},
        {"gpu": f"{FOLDER}/gpu"},
    )
    (error,) = told
    assert error.endswith("its type is 'Other', and this node takes only CSIPlugin and DRAPlugin")
    world.files.remove(f"{FOLDER}/disk")
    await until(lambda: not csi.connected)
    assert (csi.followed, dra.followed, list(dra.connected)) == (["disk"], ["gpu"], ["gpu"])


@simulated
async def test_a_plugin_that_its_handler_cannot_reach_is_tried_again(world):
    handler = Handler()
    handler.refusal = "not yet"
    told = start_registry(world, Kind=handler)("a", "Kind")
    await asyncio.sleep(10)
    assert told == ["The plugin for 'a' is refused: not yet"] * 4  # after 0, 1, 3 and 7 s
    handler.refusal = ""
    await until(lambda: handler.followed)
    assert told[4:] == [""]


@simulated
async def test_a_plugin_that_hangs_is_let_go_and_holds_up_no_other(world):
    handler = Handler()
    start_plugin = start_registry(world, Kind=handler)
    start_plugin("deaf", "Kind", hangs_in=NOTIFY_STATUS)
    start_plugin("mute", "Kind", hangs_in=GET_INFO)
    start_plugin("well", "Kind")
    await until(lambda: handler.followed, within=1)
    await until(lambda: "deaf" not in handler.connected)
    assert handler.followed == ["well"]
    assert {event.message.partition(". ")[0] for event in world.journal.events()} == {
        "GetInfo: no answer within 10 s",
        "NotifyRegistrationStatus: no answer within 30 s",
    }
