"""The fixtures, which pytest finds once the package is installed. Only one that is used imports anything.

Each is new for every test, and takes its options from the mark of its name:

    @pytest.mark.nodeagent_fleet("fleet.yaml", nodes=50)
    def test_operator(nodeagent_fleet): ...
"""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

import pytest

if TYPE_CHECKING:
    from nodeagent.testing import Cluster, Fleet, Lab


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "nodeagent_lab(**options): the disks, memory and runtime of that fixture"
    )
    config.addinivalue_line("markers", "nodeagent_fleet(file, nodes=, kubeconfig=, flags=): of that fixture")


@pytest.fixture
def nodeagent_lab(request: pytest.FixtureRequest) -> Iterator["Lab"]:
    """A throw-away node with a real container runtime, and no agent yet. Needs root."""
    from nodeagent.lab import node
    from nodeagent.lab.blueprint import Options
    from nodeagent.testing.lab import Lab

    options = Options(**_mark(request).kwargs)
    require(node.obstacles(options.runtime))
    with Lab(options) as lab:
        yield lab


@pytest.fixture
def nodeagent_cluster(nodeagent_lab: "Lab") -> Iterator["Cluster"]:
    """A real cluster in that lab, with its controllers, and nodeagent as the Ready node "lab"."""
    from nodeagent.lab import control_plane
    from nodeagent.testing.cluster import Cluster

    require(control_plane.obstacles())
    with Cluster(nodeagent_lab) as cluster:
        cluster.start_controllers()
        cluster.agent().start()
        cluster.wait_for_node()
        yield cluster


@pytest.fixture
def nodeagent_fleet(request: pytest.FixtureRequest) -> Iterator["Fleet"]:
    """Simulated nodes, all Ready, on a private cluster unless the mark gives a kubeconfig."""
    from nodeagent.fleet import control_plane
    from nodeagent.testing.fleet import Fleet

    mark = _mark(request)
    options = dict(zip(("file",), mark.args, strict=False)) | dict(mark.kwargs)
    if isinstance(options.get("file"), str | os.PathLike):
        options["file"] = request.path.parent / options["file"]
    require([] if options.get("kubeconfig") else control_plane.obstacles())
    with Fleet(**options) as fleet:
        yield fleet
        request.node.add_report_section("teardown", "fleet", fleet.log)


def require(obstacles: Sequence[object]) -> None:
    if obstacles:
        unavailable(" ".join(map(str, obstacles)))


def unavailable(reason: str) -> NoReturn:
    """What the machine lacks skips a test, or fails it when CI=true."""
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"{reason} (in CI this is a failure, not a skip)", pytrace=False)
    pytest.skip(reason)


def _mark(request: pytest.FixtureRequest) -> pytest.Mark:
    name = request.fixturename or ""
    mark: pytest.Mark = request.node.get_closest_marker(name) or getattr(pytest.mark, name).mark
    return mark
