"""Labs on each containerd that we support. scripts/setup fetches the programs.

    from tests.support.versions import each_containerd

    lab = each_containerd(cdi=True)

At the top of a test file, this replaces the `lab` fixture, and with it `agent` and `cluster`: every test that
uses one of them runs on 1.6, 1.7 and 2.1, with one lab for each. `lab.version` says which it is.

    versions=("2.1",)    only these
    new_runc=True        runc 1.4 instead of the machine's; user namespaces need it
    crun=True            a second handler, named "crun"
    cdi=True             enable_cdi, with specs in /etc/cdi and /var/run/cdi. 1.6 has no CDI
    image_disk=...       and the other options of a lab

`with started("1.7", crun=True) as lab:` gives a single lab. To run one version: pytest -k 1.7
With NODEAGENT_TEST_RUNTIME, that runtime takes the place of every version.
"""

from contextlib import contextmanager

import pytest

from nodeagent.lab import programs
from nodeagent.lab.blueprint import Options
from nodeagent.testing.plugin import unavailable
from tests.support.lab import OTHER_RUNTIME, RUNTIME, Lab
from tests.support.machine import ROOT, require_lab

VERSIONS = ("1.6", "1.7", "2.1")
containerd_only = pytest.mark.skipif(RUNTIME != "containerd", reason="it is about a part of containerd")
own_version_only = pytest.mark.skipif(bool(OTHER_RUNTIME), reason="it is about one older containerd")
RUNNING = []  # for the report of a failed test
CONFIG = "/etc/containerd/config.toml"
_RUNTIMES = ROOT / ".cache" / "runtimes"
_CRI = 'plugins."io.containerd.grpc.v1.cri"'
# containerd 1.6 drops its built-in handler as soon as another is named.
_HANDLERS = f"""
[{_CRI}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[{_CRI}.containerd.runtimes.crun]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "crun" }}
"""


class VersionedLab(Lab):
    def __init__(self, version, new_runc=False, crun=False, cdi=False, **options):
        super().__init__(Options(runtime=RUNTIME, **options))
        self.version, self._crun, self._cdi = OTHER_RUNTIME or version, crun, cdi
        wanted = {
            f"containerd-{version}/containerd": not OTHER_RUNTIME,
            "runc-1.4/bin/runc": new_runc,
            "crun-1.27/bin/crun": crun,
        }
        self._folders = [_fetched(program).parent for program, is_wanted in wanted.items() if is_wanted]
        self._is_configured = False

    def start_containerd(self):
        if not self._is_configured:
            self._is_configured = True
            self._configure()
        super().start_containerd()

    def _configure(self):
        said = self.run("containerd", "--version").stdout
        assert f" {self.version}." in said.replace(" v", " "), f"expected {self.version}, and found {said}"
        text = self.path(CONFIG).read_text()
        if self._cdi:
            text = text.replace(f"[{_CRI}]\n", f"[{_CRI}]\nenable_cdi = true\n")
        self.write(CONFIG, text + (_HANDLERS if self._crun else ""))

    def _entering(self, command):
        path = ":".join([*map(str, self._folders), programs.search_path()])
        return super()._entering(("env", f"PATH={path}", *command))


def _fetched(program):
    path = _RUNTIMES / program
    return path if path.exists() else unavailable(f"cannot find {path}; scripts/setup fetches it")


@contextmanager
def started(version, **options):
    require_lab()
    with VersionedLab(version, **options) as lab:
        RUNNING.append(lab)
        try:
            yield lab
        finally:
            RUNNING.remove(lab)


def each_containerd(versions=VERSIONS, **options):
    @pytest.fixture(scope="module", params=[OTHER_RUNTIME] if OTHER_RUNTIME else versions)
    def lab(request):
        with started(request.param, **options) as lab:
            yield lab

    return lab
