"""VMs that last for a whole journey, with nodeagent installed from its wheel."""

from contextlib import ExitStack

import pytest

from nodeagent import __version__
from tests.support.wheels import build_wheel, copy_checkout
from tests.vm.image import IMAGE_ARCHIVES, base_image
from tests.vm.machine import Vm
from tests.vm.node import CTR, NEXT_VERSION, Node

_running = []


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """By version: this one, and the same code as a later one."""
    folder = tmp_path_factory.mktemp("wheels")
    return {name: build_wheel(copy_checkout(folder / name, name)) for name in (__version__, NEXT_VERSION)}


@pytest.fixture(scope="module")
def new_node(wheels, tmp_path_factory):
    def new_node(cable=None, **machine):
        vm = held.enter_context(Vm(base_image(), tmp_path_factory.mktemp("vm"), cable, **machine))
        _running.append(vm)
        held.callback(_running.remove, vm)
        node = Node(vm)
        node.install(wheels[__version__])
        for archive in IMAGE_ARCHIVES.values():
            vm.run(f"{CTR} images import --local {archive}")
        return node

    with ExitStack() as held:
        yield new_node


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    for vm in _running if report.failed else ():
        for unit in ("nodeagent", "kubelet", "containerd"):
            report.sections.append((f"{unit} log", vm.run(f"journalctl -b -n 40 -u {unit}").stdout))
    return report
