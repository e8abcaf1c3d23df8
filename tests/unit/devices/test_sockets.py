"""Registration and the calls to a plugin, over real gRPC."""

import asyncio
import errno
import shutil
import socket
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.plugin import DevicePlugin
from nodeagent.devices.registration import (
    DEVICE_PLUGIN,
    DevicePluginHandler,
    RegistrationServer,
    check_plugin,
)
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.host.seam import PathHung
from nodeagent.journal import Journal
from nodeagent.model.node import Node
from nodeagent.plugins import registry, seam, serving
from nodeagent.plugins.grpc_sockets import GrpcPluginSockets
from nodeagent.plugins.registry import PluginRegistry, Unacceptable
from nodeagent.plugins.seam import PluginAway, PluginFailure
from nodeagent.testing import wait_until
from nodeagent.waiting import Live
from tests.support.devices import RESOURCE, ScriptedPlugin


async def eventually(condition):
    await asyncio.to_thread(wait_until, condition, "the agent to notice")


def both_ways(root, inventory, host, journal):
    sockets = GrpcPluginSockets()
    return (
        RegistrationServer(root, inventory, sockets, host, journal),
        PluginRegistry(
            root, {DEVICE_PLUGIN: DevicePluginHandler(inventory, sockets)}, sockets, host, journal
        ),
    )


@pytest.fixture
async def agent(monkeypatch):
    monkeypatch.setattr(serving, "FIRST_RETRY_SECONDS", 0.01)
    # pytest's own folders can be too long for a socket. A URI would take this name apart.
    with tempfile.TemporaryDirectory(prefix="a %41?#") as folder:
        root, clock, host = Path(folder), SystemClock(), LinuxHost()
        plugins, registry = root / "device-plugins", root / "plugins_registry"
        plugins.mkdir()
        with socket.socket(socket.AF_UNIX) as leftover:
            leftover.bind(str(plugins / "old.sock"))
        (plugins / "notes").write_text("kept")
        node, journal = Live(Node("node", (), {}, {}, {})), Journal(clock)
        inventory = DeviceInventory(node, clock, journal)
        tasks = [asyncio.create_task(part.run()) for part in both_ways(folder, inventory, host, journal)]
        await eventually(lambda: (plugins / "kubelet.sock").exists() and registry.exists())

        def healthy():
            return node.value.allocatable.get(RESOURCE)

        yield SimpleNamespace(
            host=host,
            journal=journal,
            root=root,
            plugins=plugins,
            registry=registry,
            inventory=inventory,
            healthy=healthy,
        )
        for task in tasks:
            assert task.cancel(), task.exception()
        await asyncio.wait(tasks)


@pytest.mark.parametrize(
    "name",
    [
        "",
        "gpu",
        "kubernetes.io/gpu",
        "a.kubernetes.io/gpu",
        "requests.a.com/b",
        "A.com/b",
        "a.com/b/c",
        "a.com/b\n",
    ],
)
def test_a_name_that_is_no_extended_resource_is_refused(name):
    with pytest.raises(Unacceptable, match="resource name"):
        check_plugin(name, ["v1beta1"])


def test_a_start_removes_old_sockets_and_nothing_else(agent):
    assert sorted(path.name for path in agent.plugins.iterdir()) == ["kubelet.sock", "notes"]


async def test_health_is_followed_until_the_plugin_goes(agent):
    with ScriptedPlugin(agent.plugins / "a.sock", "abc") as plugin:
        await asyncio.to_thread(plugin.register)
        await eventually(lambda: agent.healthy() == 3)
        plugin.set_health(b=False)
        await eventually(lambda: agent.healthy() == 2)
    await eventually(lambda: agent.healthy() == 0)


async def test_a_wrong_version_and_endpoints_that_lead_out_of_the_folder_are_refused(agent):
    outside = agent.root / "outside.sock"
    (agent.plugins / "link.sock").symlink_to(outside)
    endpoints = ["../outside.sock", str(outside), "link.sock", "kubelet.sock", "", ".", "..", "a\0"]
    with ScriptedPlugin(agent.plugins / "a.sock", "a") as plugin, ScriptedPlugin(outside, "a"):
        for fields in [{"version": "v1alpha2"}, *({"endpoint": each} for each in endpoints)]:
            with pytest.raises(grpc.RpcError, match=f"refused: .*{next(iter(fields))}"):
                await asyncio.to_thread(plugin.register, **fields)
    assert agent.inventory.offers.value == {}


async def test_a_plugin_in_the_registry_is_found_and_goes_with_its_socket(agent):
    with ScriptedPlugin(agent.registry / "a.sock", "ab") as plugin:
        await eventually(lambda: agent.healthy() == 2)
        assert plugin.registrations == [(True, "")]
        plugin.path.unlink()
        await eventually(lambda: agent.healthy() == 0)


@pytest.mark.parametrize("fault", ["type", "version", "name", "endpoint"])
async def test_a_plugin_in_the_registry_is_told_why_it_is_refused(agent, fault):
    info = {
        "type": {"type": "CSIPlugin"},
        "version": {"supported_versions": ["v2"]},
        "name": {"name": "gpu"},
        "endpoint": {"endpoint": f"{agent.registry}/../outside.sock"},
    }[fault]
    with ScriptedPlugin(agent.registry / "a.sock", "a", **info) as plugin:
        await eventually(lambda: plugin.registrations)
    ((is_registered, error),) = plugin.registrations
    assert not is_registered and fault in error
    assert agent.inventory.offers.value == {}


async def test_a_call_that_hangs_ends_at_its_deadline_or_when_the_plugin_is_replaced(agent, monkeypatch):
    entered, released = threading.Event(), threading.Event()

    class Stuck(ScriptedPlugin):
        def Allocate(self, request, context):
            entered.set()
            released.wait(30)
            return super().Allocate(request, context)

    with (
        Stuck(agent.plugins / "a.sock", "a") as first,
        ScriptedPlugin(agent.plugins / "b.sock", "ab") as second,
    ):
        await asyncio.to_thread(first.register)
        await eventually(agent.healthy)
        stuck = agent.inventory.offers.value[RESOURCE].plugin
        pending = asyncio.create_task(stuck.allocate(["a"]))
        await eventually(entered.is_set)
        monkeypatch.setattr(seam, "CALL_SECONDS", 0.05)
        with pytest.raises(PluginFailure, match="Allocate: no answer within"):
            await stuck.allocate(["a"])
        await asyncio.to_thread(second.register)
        with pytest.raises(PluginAway):
            await pending
        with pytest.raises(PluginAway):
            await stuck.pre_start(["a"])
        released.set()
        await eventually(lambda: agent.healthy() == 2)


@pytest.mark.parametrize("obstacle", ["a long path", "a file"])
async def test_a_socket_that_cannot_be_opened_is_reported_and_stops_nothing(tmp_path, obstacle):
    root, clock = tmp_path / ("x" * 120), SystemClock()
    if obstacle == "a file":
        root.write_text("")
    journal = Journal(clock)
    inventory = DeviceInventory(Live(Node("node", (), {}, {}, {})), clock, journal)
    task = asyncio.create_task(both_ways(str(root), inventory, LinuxHost(), journal)[0].run())
    await eventually(journal.events)
    assert [event.reason for event in journal.events()] == ["FailedListen"]
    assert task.cancel()
    await asyncio.wait([task])


async def test_a_plugin_is_called_with_the_authority_localhost():
    """grpc sends a first header as a plain literal, which a bare socket can show."""
    with tempfile.TemporaryDirectory() as folder:
        heard = asyncio.get_running_loop().create_future()

        async def listen(reader, writer):
            writer.write(bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))  # empty SETTINGS
            await reader.readuntil(b":authority")
            heard.set_result(await reader.readexactly(10))
            writer.close()

        async with await asyncio.start_unix_server(listen, f"{folder}/a.sock"):
            with pytest.raises(PluginFailure):
                await DevicePlugin.connect(RESOURCE, GrpcPluginSockets().dial(f"{folder}/a.sock"))
    assert heard.result() == b"\x09localhost"


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (OSError(errno.ENOSPC, "full"), "inodes"),
        (OSError(errno.EROFS, "no"), "writable"),
        (PathHung("/"), "Fix"),
    ],
)
async def test_plugins_can_register_once_the_disk_is_mended(monkeypatch, error, remedy):
    monkeypatch.setattr(serving, "FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(registry, "FAILED_RESCAN_SECONDS", 0.01)
    clock, host, tries = SystemClock(), LinuxHost(), []

    def refuse(*_):
        tries.append(1)
        raise error

    journal = Journal(clock)
    inventory = DeviceInventory(Live(Node("node", (), {}, {}, {})), clock, journal)
    with tempfile.TemporaryDirectory() as root:
        registration, finder = both_ways(root, inventory, host, journal)
        with monkeypatch.context() as broken:
            broken.setattr(type(host.files), "make_directory", refuse)
            tasks = [asyncio.create_task(part.run()) for part in (registration, finder)]
            await eventually(lambda: len(tries) > 6 and registration.server.problems and finder.problems)
        for (problem,) in (registration.server.problems, finder.problems):
            assert "cannot register" in problem.message and remedy in problem.remedy
        assert sorted((e.reason, e.count) for e in journal.events()) == [
            ("FailedListen", 1),
            ("FailedPluginScan", 1),
        ]
        await eventually(lambda: not registration.server.problems and not finder.problems)
        assert Path(root, "device-plugins/kubelet.sock").is_socket()
        assert all(task.cancel() for task in tasks)
        await asyncio.wait(tasks)


async def test_an_entry_of_the_registry_that_hangs_hides_no_plugin_and_drops_none(agent, monkeypatch):
    real = type(agent.host.files).info

    def info(files, path, follow=True):
        if path.endswith("a.sock"):
            raise PathHung(path)
        return real(files, path, follow)

    with ScriptedPlugin(agent.registry / "a.sock", "ab"):
        await eventually(lambda: agent.healthy() == 2)
        monkeypatch.setattr(type(agent.host.files), "info", info)
        with ScriptedPlugin(agent.registry / "b.sock", "a", name="example.com/other") as other:
            await eventually(lambda: other.registrations)
        assert agent.healthy() == 2
    assert [e.subject.name for e in agent.journal.events() if e.reason == "FailedPluginScan"] == [
        f"{agent.registry}/a.sock"
    ]


@pytest.mark.parametrize("remove", [lambda folder: (folder / "kubelet.sock").unlink(), shutil.rmtree])
async def test_a_socket_that_is_deleted_comes_back(agent, remove):
    remove(agent.plugins)
    await eventually(lambda: "Listening" in [event.reason for event in agent.journal.events()])
    with ScriptedPlugin(agent.plugins / "a.sock", "ab") as plugin:
        await asyncio.to_thread(plugin.register)
        await eventually(lambda: agent.healthy() == 2)
    (said,) = [event.message for event in agent.journal.events() if event.reason == "FailedListen"]
    assert "the socket was deleted" in said
