"""Who gets what on each port of the real agent, under real settings."""

import signal
import sys

from nodeagent.lab import ports
from nodeagent.testing import wait_until
from tests.support.certificates import Authority

PATHS = ("/healthz", "/metrics", "/metrics/resource", "/stats/summary", "/pods", "/configz")
GC = "/nodeagent/v1/gc?dryRun=true"


def start(agent, *flags, settings=None):
    agent.start(*flags, settings=settings)
    wait_until(lambda: agent.get("/healthz").status == 200, "the runtime check to pass")


def statuses(agent, port, tls=None):
    return [agent.get(path, port, tls).status for path in PATHS]


def test_by_default_anonymous_callers_can_only_monitor(agent):
    start(agent)
    assert statuses(agent, None) == [200, 200, 200, 200, 200, 200]
    assert statuses(agent, 10250) == [200, 200, 200, 200, 403, 403]
    assert statuses(agent, 10255) == [200, 200, 200, 200, 403, 404]
    assert statuses(agent, 10248) == [200, 404, 404, 404, 404, 404]
    assert "client certificate" in agent.get("/pods", 10250).text
    assert agent.get("/containerLogs/default/web/main", 10250).status == 403
    assert agent.get("/configz").json()["kubeletconfig"]["authentication"]["anonymous"] == {"enabled": True}


def test_settings_that_ask_for_it_open_the_ports_but_never_gc(agent):
    start(agent, "--anonymous-auth=true", settings={"readOnlyPort": 10255})
    assert statuses(agent, 10250) == [200, 200, 200, 200, 200, 200]
    assert statuses(agent, 10255) == [200, 200, 200, 200, 200, 404]
    assert [agent.get(GC, port, method="POST").status for port in (None, 10250, 10255)] == [200, 403, 404]


def test_without_anonymous_access_a_client_certificate_is_the_way_in(agent, lab, tmp_path):
    authority = Authority()
    lab.write("/etc/kubernetes/clients.crt", authority.pem)
    authentication = {
        "anonymous": {"enabled": False},
        "x509": {"clientCAFile": "/etc/kubernetes/clients.crt"},
    }
    start(agent, settings={"authentication": authentication})
    assert set(statuses(agent, 10250)) == {401}
    assert set(statuses(agent, 10250, authority.client("admin", tmp_path))) == {200}


def test_healthz_follows_a_containerd_that_hangs(agent, lab):
    start(agent)
    lab.containerd.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: "[-]runtime failed" in agent.get("/healthz", 10248).text, "the check to fail")
    finally:
        lab.containerd.send_signal(signal.SIGCONT)
    wait_until(lambda: agent.get("/healthz", 10248).text == "ok", "the check to pass")


def test_another_user_is_told_that_the_socket_is_not_theirs(agent, lab):
    start(agent)
    # Loaded first: the interpreter and the code may be where only root can read.
    source = f"""
import os, sys
import nodeagent.cli.status
from nodeagent.cli.main import main
os.setuid(65534)
sys.stderr = sys.stdout
print(main(["status", "--socket", "{agent.socket_inside}"]))
"""
    said = lab.python(source)
    assert "permission denied. Only the user who runs the agent may ask it" in said
    assert said.endswith("\n1\n")


def test_the_agent_ends_with_the_cause_rather_than_leave_a_port_hanging(lab, agent):
    faulty = (
        "import nodeagent.server.connections as c, nodeagent.cli.main as m; del c.Acceptor._admit; m.main()"
    )
    agent.program = (sys.executable, "-c", faulty)
    process = agent.spawn()
    agent.wait_for_log("reason=Starting")
    ports.connect(lab.pid, 10248).close()
    assert process.wait(30) == 1
    assert "object has no attribute '_admit'" in agent.log
