"""The package as users get it: installed into a fresh venv, and run where the checkout cannot be imported."""

import importlib.util
import json
import os
import re
import shutil
import site
import subprocess
import urllib.request
import venv
import zipfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import pytest

from nodeagent.lab.launch import sample_pods
from nodeagent.testing import is_ready, wait_until, web
from nodeagent.testing.plugin import unavailable
from tests.support.machine import ROOT, require_lab
from tests.support.wheels import build_wheel, copy_checkout

SHIPPED_FROM_ELSEWHERE = {
    "configs/pods": "nodeagent/lab/samples",
    "configs/csi-driver": "nodeagent/lab/csi-driver",
    "configs/scenarios": "nodeagent/sim/scenario/shipped",
    "systemd": "nodeagent/systemd",
}
SAMPLES = {sample.stem for sample in sample_pods()}


class Installation:
    def __init__(self, folder, requirement):
        self.folder = folder
        self.python, self.program = folder / "bin" / "python", folder / "bin" / "nodeagent"
        self._environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        venv.create(folder, symlinks=True)
        (packages,) = folder.glob("lib/python*/site-packages")
        # Borrows our libraries. Python follows no .pth file in those folders, so none leads to the checkout.
        (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
        offline = ("--no-index", "--no-build-isolation", "--disable-pip-version-check")
        self.run(self.python, *_pip(), "install", "--ignore-installed", "--no-deps", *offline, requirement)

    def run(self, *command):
        done = subprocess.run(command, cwd=self.folder, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def started(self, *arguments):
        command = [self.program, *arguments]
        with subprocess.Popen(
            command, cwd=self.folder, env=self._environment, stdout=subprocess.PIPE
        ) as child:
            try:
                yield child
            finally:
                child.terminate()
        assert child.returncode == 0


def _pip():
    if importlib.util.find_spec("pip"):
        return ("-m", "pip")
    return (
        max(ROOT.glob(".cache/debian/root/usr/share/python-wheels/pip-*.whl")) / "pip",
    )  # see scripts/setup


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("source") / "nodeagent")


@pytest.fixture(scope="module")
def wheel(source):
    return build_wheel(source)


@pytest.fixture(scope="module")
def git_url(source):
    if not shutil.which("git"):
        unavailable("cannot find git")
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "--message=Copy"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=["wheel", "git_url"])
def installed(request, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("venv"), request.getfixturevalue(request.param))


def ready_pods(socket):
    pods = web.request(web.unix_socket(socket), "/pods").json()["items"] or ()
    return {pod["metadata"]["name"].partition("-")[0] for pod in pods if is_ready(pod)}


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_the_wheel_holds_the_whole_package_and_its_data_and_nothing_else(source, wheel):
    places = {"nodeagent": "nodeagent"} | SHIPPED_FROM_ELSEWHERE
    wanted = {f"{target}/{file}" for origin, target in places.items() for file in files_in(source / origin)}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


def test_only_the_installed_copy_can_be_imported(installed):
    script = "import sys, nodeagent; print(nodeagent.__file__, *sys.path, sep='\\n')"
    imported, *search_path = map(Path, installed.run(installed.python, "-Pc", script).splitlines())
    assert imported.is_relative_to(installed.folder)
    assert [copy for folder in search_path for copy in folder.glob("nodeagent/__init__.py")] == [imported]


def test_a_lab_runs_the_samples_and_serves_the_whole_status_page(installed):
    require_lab()
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor)
    with installed.started("lab", "--samples", "-o", "json") as process:
        lab = json.loads(process.stdout.readline())
        wait_until(lambda: ready_pods(lab["socket"]) == SAMPLES, "the sample pods to be ready", 120)
        with browser.open(lab["ui"]) as answer:
            assert b"<title>" in answer.read()
        for file in (ROOT / "nodeagent" / "server" / "page").glob("*"):
            with browser.open(
                urljoin(lab["ui"], "/ui" if file.suffix == ".html" else f"/ui/{file.name}")
            ) as answer:
                assert answer.read()


def test_a_simulated_agent_runs_pods(installed, tmp_path):
    socket = tmp_path / "agent.sock"
    (samples,) = installed.folder.glob("lib/*/site-packages/nodeagent/lab/samples")
    no_ports = ("--enable-server=false", "--read-only-port=0", "--healthz-port=0")
    with installed.started("--simulated", f"--pod-manifest-path={samples}", f"--socket={socket}", *no_ports):
        wait_until(lambda: ready_pods(socket) == SAMPLES, "the sample pods to be ready", 120)
        assert "web-" in installed.run(installed.program, "pods", f"--socket={socket}")


def test_a_shipped_scenario_plays_and_its_report_is_styled(installed, tmp_path):
    report = tmp_path / "report.html"
    output = installed.run(installed.program, "simulate", "split-image", f"--report={report}", "-o", "json")
    assert json.loads(output)["runs"][0]["timeline"]
    assert (ROOT / "nodeagent/sim/scenario/report.css").read_text() in report.read_text()


def test_the_unit_starts_the_installed_program(installed):
    """Writing it takes systemd, which is for scripts/vm-test."""
    script = (
        "import sys; from nodeagent.cli import units; print(units.from_template(sys.argv[1], sys.argv[2:]))"
    )
    unit = installed.run(installed.python, "-c", script, "nodeagent.service", installed.program)
    assert re.findall("^ExecStart=(.*) --config-dir", unit, re.MULTILINE) == [str(installed.program)]
    assert "\nType=notify\n" in unit
