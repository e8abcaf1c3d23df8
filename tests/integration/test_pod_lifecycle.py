"""Probes, hooks, graceful stops and dead sandboxes on real containerd."""

import json
import sys

import pytest

from nodeagent.lab.blueprint import DROP_INS
from nodeagent.testing import LabAgent, is_ready, pod, wait_until
from nodeagent.testing.agent import NODEAGENT

MARKS = "/var/lib/kubelet/marks"
MARKS_VOLUME = {"volumes": [{"name": "marks", "hostPath": {"path": MARKS, "type": "DirectoryOrCreate"}}]}
MOUNTED = {"volumeMounts": [{"name": "marks", "mountPath": "/marks"}]}
SERVE = "echo ok >/tmp/index.html; httpd -p 8080 -h /tmp; sleep 86400"
QUICK = {"periodSeconds": 1, "timeoutSeconds": 5}

# Busybox speaks neither TLS nor gRPC, so these stand in for a host-network pod's own servers.
SERVERS = """
import concurrent.futures, http.server, ssl, grpc
def check(request, context):
    return b"\\x08\\x01" if request.endswith(b"up") else b"\\x08\\x02"
handlers = {"Check": grpc.unary_unary_rpc_method_handler(check)}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("grpc.health.v1.Health", handlers)])
server.add_insecure_port("0.0.0.0:9090")
server.start()
class Answer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["X-Word"] == "please" else 403)
        self.end_headers()
web = http.server.ThreadingHTTPServer(("", 9443), Answer)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/var/lib/kubelet/pki/kubelet.crt", "/var/lib/kubelet/pki/kubelet.key")
web.socket = tls.wrap_socket(web.socket, server_side=True)
web.serve_forever()
"""


@pytest.fixture(scope="module")
def agent(lab):
    return LabAgent(lab).start()


def marks(lab, name):
    path = lab.path(f"{MARKS}/{name}")
    return path.read_text().split() if path.exists() else []


def restarts(count):
    def has_restarted_and_is_ready(pod):
        return is_ready(pod) and pod["status"]["containerStatuses"][0]["restartCount"] == count

    return has_restarted_and_is_ready


def warnings(agent, name):
    events = agent.cli_json("events")["events"]
    return " ".join(e["message"] for e in events if e["subject"].get("name", "").startswith(name))


def test_hooks_and_sidecars_run_in_order_from_start_to_stop(lab, agent):
    def member(name, **fields):
        script = f"trap 'sleep 0.5; echo {name}-term >>/marks/order; exit' TERM; {SERVE} & wait"
        note = {"exec": {"command": ["sh", "-c", f"echo {name}-hook >>/marks/order"]}}
        lifecycle = {"postStart": note} | fields.pop("lifecycle", {})
        command = ["sh", "-c", script]
        return (
            {"name": name, "image": "localhost/busybox:1", "command": command, "lifecycle": lifecycle}
            | MOUNTED
            | fields
        )

    pre_stop = {"preStop": {"exec": {"command": ["sh", "-c", "echo pre-stop >>/marks/order"]}}}
    sidecars = [member(name, restartPolicy="Always") for name in ("first", "second")]
    spec = {"initContainers": sidecars, "terminationGracePeriodSeconds": 20} | MARKS_VOLUME
    lab.add_manifest("order", pod("order", container=member("main", lifecycle=pre_stop), **spec))
    uid = agent.wait_for_pod("order")["metadata"]["uid"]
    lab.remove_manifest("order")
    wait_until(lambda: not lab.path(f"/var/lib/kubelet/pods/{uid}").exists(), "the pod's folder to go")
    assert marks(lab, "order") == [
        *("first-hook", "second-hook", "main-hook"),
        *("pre-stop", "main-term", "second-term", "first-term"),
    ]
    assert uid not in lab.ctr("containers", "list", f'labels."io.kubernetes.pod.uid"=={uid}')
    assert lab.run("find", "/sys/fs/cgroup", "/var/log", "-name", f"*{uid}*").stdout == ""


def test_an_http_hook_reaches_the_container(lab, agent):
    cgi = "mkdir /tmp/cgi-bin; printf '#!/bin/sh\\necho called >>/marks/http; echo' >/tmp/cgi-bin/bye"
    hooked = {
        "lifecycle": {"preStop": {"httpGet": {"port": 8080, "path": "/cgi-bin/bye"}}},
        "readinessProbe": {"tcpSocket": {"port": 8080}} | QUICK,
    }
    script = f"{cgi}; chmod +x /tmp/cgi-bin/bye; {SERVE}"
    lab.add_manifest(
        "http", pod("http", script, hooked | MOUNTED, terminationGracePeriodSeconds=10, **MARKS_VOLUME)
    )
    agent.wait_for_pod("http")
    lab.remove_manifest("http")
    assert wait_until(lambda: marks(lab, "http"), "the hook") == ["called"]


def test_https_and_grpc_probes_tell_good_from_bad(lab, agent):
    lab.spawn(sys.executable, "-c", SERVERS, log="servers")
    https = {"port": 9443, "scheme": "HTTPS"}
    probes = {
        "grpc-up": {"grpc": {"port": 9090, "service": "up"}},
        "grpc-down": {"grpc": {"port": 9090, "service": "down"}},
        "https-up": {"httpGet": https | {"httpHeaders": [{"name": "X-Word", "value": "please"}]}},
        "https-down": {"httpGet": https},
    }
    for name, probe in probes.items():
        lab.add_manifest(name, pod(name, container={"readinessProbe": probe | QUICK}, hostNetwork=True))
    assert agent.wait_for_pod("grpc-up")["status"]["podIPs"] == [{"ip": "10.250.0.2"}]
    agent.wait_for_pod("https-up")
    wait_until(lambda: "NOT_SERVING" in warnings(agent, "grpc-down"), "the gRPC probe to fail")
    wait_until(lambda: "statuscode: 403" in warnings(agent, "https-down"), "the HTTPS probe to fail")
    assert not is_ready(agent.pod("grpc-down"))
    assert not is_ready(agent.pod("https-down"))


def test_an_exec_probe_that_hangs_fails_by_its_timeout(lab, agent):
    probe = {"exec": {"command": ["sh", "-c", "sleep 60; true"]}, "periodSeconds": 1, "failureThreshold": 1}
    lab.add_manifest("hang", pod("hang", container={"livenessProbe": probe}, restartPolicy="Never"))
    wait_until(lambda: "liveness probe: command" in warnings(agent, "hang"), "the container to be stopped")
    assert "timed out after 1s" in warnings(agent, "hang")


def test_a_missing_command_is_a_start_error(lab, agent):
    lab.add_manifest("typo", pod("typo", container={"command": ["nope"]}, restartPolicy="Never"))
    status = agent.wait_for_pod("typo", lambda pod: pod["status"]["phase"] == "Failed")["status"]
    ended = status["containerStatuses"][0]["state"]["terminated"]
    assert (ended["exitCode"], ended["reason"]) == (128, "StartError")
    assert "nope" in ended["message"]


def test_a_dead_sandbox_is_replaced_and_gives_back_its_address(lab, agent):
    lab.add_manifest("phoenix", pod("phoenix"))
    first = agent.wait_for_pod("phoenix")
    container_id = first["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    annotations = json.loads(lab.ctr("containers", "info", container_id))["Spec"]["annotations"]
    lab.ctr("tasks", "kill", "--signal", "KILL", annotations["io.kubernetes.cri.sandbox-id"])
    second = agent.wait_for_pod("phoenix", restarts(1))
    leases = {path.name for path in lab.path("/var/lib/cni/networks").glob("*/*")}
    assert second["status"]["podIP"] in leases
    assert first["status"]["podIP"] not in leases


def test_a_changed_manifest_replaces_the_pod(lab, agent):
    for word in ("one", "two"):
        lab.add_manifest(
            "edited", pod("edited", f"echo {word} >>/marks/edited; sleep 86400", MOUNTED, **MARKS_VOLUME)
        )
        wait_until(lambda word=word: word in marks(lab, "edited"), f"version {word} to run")
    assert agent.wait_for_pod("edited")["status"]["containerStatuses"][0]["restartCount"] == 0
    assert marks(lab, "edited") == ["one", "two"]


def test_a_second_agent_is_refused(lab, agent):
    ports = ("--port=20250", "--read-only-port=0", "--healthz-port=0", "--socket=/run/second.sock")
    second = lab.run(*NODEAGENT, "--config-dir", DROP_INS, *ports, check=False)
    assert second.returncode == 1
    assert "another nodeagent is using this directory" in second.stderr


def test_sighup_applies_what_it_can_and_a_bad_file_changes_nothing(lab, agent):
    def configz():
        return agent.get("/configz").json()["kubeletconfig"]

    agent.reload({"imageMinimumGCAge": "7m", "port": 11111})
    agent.wait_for_log("applied: imageMinimumGCAge")
    assert "changed, but not in force: port" in agent.log
    agent.reload({"imageMinimumGCAge": "7d"})
    agent.wait_for_log("The old settings stay in force")
    assert (configz()["imageMinimumGCAge"], configz()["port"]) == ("7m0s", 10250)
    assert "50-test.conf:" in agent.cli("status").stderr


def test_addresses_are_dual_stack_in_the_order_of_node_ip(new_lab):
    lab = new_lab(dual_stack=True)
    v6 = json.loads(lab.run("ip", "-j", "-6", "address", "show", "eth0", "scope", "global").stdout)
    node_ips = [v6[0]["addr_info"][0]["local"], "10.250.0.2"]
    agent = LabAgent(lab).start(f"--node-ip={','.join(node_ips)}")
    lab.add_manifest("web", pod("web", SERVE, {"readinessProbe": {"httpGet": {"port": 8080}} | QUICK}))
    status = agent.wait_for_pod("web")["status"]
    assert [address["ip"] for address in status["hostIPs"]] == node_ips
    assert [":" in address["ip"] for address in status["podIPs"]] == [True, False]
