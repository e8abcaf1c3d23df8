"""Fixtures for tests on real containerd. The files of nodeagent/testing list what they can do.

lab        one lab for a whole test file
new_lab    new_lab(image_disk=64 * MIB) starts a lab for this test alone. The options, sizes in bytes:
           image_disk, node_disk, snapshot_disk, split_image_disk, memory, dual_stack
agent      a LabAgent in `lab`, not yet started. After the test it is killed and its drop-in is removed;
           manifests and pods stay. For another lab, or a wider scope, make `LabAgent(lab)` yourself
cluster    a Kubernetes control plane in `lab`, for a whole test file; see nodeagent/testing/cluster.py.
           The file may set API_SERVER_FLAGS

Labs share nothing, so test files can run side by side: pytest -n 2 --dist loadfile.
"""

from contextlib import ExitStack, contextmanager

import pytest

from nodeagent.lab.blueprint import Options
from nodeagent.testing import LabAgent
from tests.support import versions
from tests.support.cluster import Cluster
from tests.support.lab import RUNTIME, Lab
from tests.support.machine import require_lab

_running_labs = []
# No package that scripts/setup can fetch has CRI-O. test_recorded_runtimes.py serves its answers.
collect_ignore = [] if RUNTIME == "cri-o" else ["test_crio.py"]


@contextmanager
def _started_lab(**options):
    require_lab()
    with Lab(Options(runtime=RUNTIME, **options)) as lab:
        _running_labs.append(lab)
        try:
            yield lab
        finally:
            _running_labs.remove(lab)


@pytest.fixture(scope="module")
def lab():
    with _started_lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def cluster(lab, request):
    with Cluster(lab, _started_lab, getattr(request.module, "API_SERVER_FLAGS", ())) as cluster:
        yield cluster


@pytest.fixture
def new_lab():
    with ExitStack() as labs:
        yield lambda **options: labs.enter_context(_started_lab(**options))


@pytest.fixture
def agent(lab):
    agent = LabAgent(lab)
    yield agent
    if agent.running:
        agent.kill()
    agent.drop_in.unlink(missing_ok=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for lab in (*_running_labs, *versions.RUNNING):
            report.sections += [
                (f"{name} log, {lab.folder.name}", tail) for name, tail in lab.log_tails().items()
            ]
    return report
