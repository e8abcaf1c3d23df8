"""conda-forge's newest Python, whose build lacks some of Linux's calls and constants."""

import ast
import subprocess

import pytest

from nodeagent.testing import pod
from nodeagent.testing.kube import DEFAULT
from tests.support.machine import ROOT, require_program

SYSTEM_MODULES = ("os", "socket", "signal", "select", "fcntl", "resource", "errno", "stat", "time", "ssl")


@pytest.fixture(scope="module")
def python():
    return require_program("python-conda")


def test_it_has_every_name_that_the_source_takes_from_the_system(python):
    used = {
        (node.value.id, node.attr)
        for path in (ROOT / "nodeagent").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in SYSTEM_MODULES
    }
    ours = [(module, name) for module, name in used if hasattr(__import__(module), name)]  # not a variable's
    assert ("os", "O_PATH") in ours
    question = f"print([pair for pair in {ours} if not hasattr(__import__(pair[0]), pair[1])])"
    assert subprocess.check_output([python, "-c", question], text=True) == "[]\n"


def test_it_joins_a_cluster_and_runs_restarts_and_removes_a_pod(python, cluster):
    agent = cluster.agent()
    agent.program = ("env", f"PYTHONPATH={ROOT}", python, "-Bm", "nodeagent")
    agent.start()
    cluster.wait_for_node()
    probe = {"readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1}}
    script = "echo hello | tee /index.html; httpd -p 8080 -h /; until [ -e /stop ]; do sleep 0.1; done"
    cluster.run_pod(pod("web", script, probe))
    cluster.wait_for_pod("web")
    assert cluster.kubectl("logs", "web").stdout == "hello\n"
    cluster.kubectl("exec", "web", "--", "touch", "/stop")
    cluster.wait_for_pod("web", lambda pod: pod["status"]["containerStatuses"][0]["restartCount"] == 1)
    assert "node_cpu_usage_seconds_total" in agent.get("/metrics/resource").text
    assert agent.get("/healthz", port=10248).text == "ok"
    assert agent.cli_json("status")["pods"]["total"] == 1
    cluster.delete(f"{DEFAULT}/pods/web")
    cluster.wait_for_none(f"{DEFAULT}/pods/web")
    assert agent.stop() == 0
    assert "Traceback" not in agent.log
