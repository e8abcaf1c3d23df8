"""kubectl, and who may call, with a real API server."""

import base64
import hashlib
import os
import pty
import re
import socket
import subprocess

import pytest
import yaml

from nodeagent.lab import programs
from nodeagent.lab.cluster_files import role_binding
from nodeagent.testing import pod, wait_until, web
from nodeagent.testing.kube import DEFAULT, NODES, RBAC
from tests.support.lab import MIB

WEB = "mkdir /www; echo hello > /www/index.html; echo started; httpd -f -p 8080 -h /www"
ECHO = {"command": ["sh", "-c", "while read line; do echo got $line; done"], "stdin": True}
UPGRADE = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": "v4.channel.k8s.io"}
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Protocol": "v4.channel.k8s.io",
}
TRUE = "/exec/default/web/main?command=true&output=1"


def may(verb, *subresources):
    return [{"apiGroups": [""], "resources": [f"nodes/{name}" for name in subresources], "verbs": [verb]}]


@pytest.fixture(scope="module")
def node(cluster, lab):
    lab.add_manifest("static", pod("static", "echo from a file; sleep 86400"))
    agent = cluster.agent().start("--v=9")
    cluster.wait_for_node()
    cluster.run_pod(pod("web", WEB))
    cluster.run_pod(pod("echo", container=ECHO, terminationGracePeriodSeconds=1))
    for name in ("web", "echo", "static-lab"):
        cluster.wait_for_pod(name)
    return agent


@pytest.fixture(scope="module")
def kubeconfig(cluster, node):
    return cluster.publish()


class Kubectl:
    """On the host, so that it can have a terminal and pipes."""

    def __init__(self, kubeconfig, folder, protocol):
        self._command = (programs.find("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={folder}")
        switch = str(protocol == "websocket").lower()
        self._env = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": switch, "KUBECTL_PORT_FORWARD_WEBSOCKETS": switch}
        self._env["PATH"] = os.environ["PATH"]
        self.protocol, self.started = protocol, []

    def start(self, *arguments, **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        self.started.append(
            subprocess.Popen((*self._command, *map(str, arguments)), env=self._env, **streams)
        )
        return self.started[-1]

    def __call__(self, *arguments, stdin=b"", status=0):
        process = self.start(*arguments)
        out, err = process.communicate(stdin, timeout=90)
        assert process.returncode == status, err
        return out, err


@pytest.fixture(params=["websocket", "spdy"])
def kubectl(request, kubeconfig, tmp_path_factory):
    kubectl = Kubectl(kubeconfig, tmp_path_factory.getbasetemp() / "kubectl", request.param)
    yield kubectl
    for process in kubectl.started:
        with process:
            process.kill()


def read_until(stream, pattern):
    descriptor, said = stream if isinstance(stream, int) else stream.fileno(), bytearray()
    os.set_blocking(descriptor, False)

    def found():
        said.extend(os.read(descriptor, 4096))
        return re.search(pattern, bytes(said))

    return wait_until(found, lambda: f"{pattern!r} in {said!r}", 60)


def test_exec_carries_stdin_both_outputs_and_the_exit_code(kubectl):
    script = "tr a-z A-Z; echo oh >&2; exit 7"
    out, err = kubectl("-v=6", "exec", "-i", "web", "--", "sh", "-c", script, stdin=b"quiet\n", status=7)
    assert out == b"QUIET\n"
    assert b"oh" in err.splitlines()
    assert b"fallback" not in err
    assert (re.search(rb'verb="POST" url="\S+/exec\?', err) is not None) == (kubectl.protocol == "spdy")


def test_exec_gives_a_terminal(kubectl):
    ours, theirs = pty.openpty()
    try:
        process = kubectl.start("exec", "-it", "web", "--", "sh", stdin=theirs, stdout=theirs, stderr=theirs)
        read_until(ours, rb"# ")
        os.write(ours, b"test -t 0 && echo terminal-$((6 * 7)); exit 3\n")
        read_until(ours, rb"terminal-42")
        assert process.wait(30) == 3
    finally:
        os.close(ours)
        os.close(theirs)


def test_large_output_arrives_whole(kubectl):
    out, _ = kubectl("exec", "web", "--", "seq", "2000000")
    assert (
        hashlib.sha256(out).digest()
        == hashlib.sha256(b"".join(b"%d\n" % n for n in range(1, 2000001))).digest()
    )


def test_cp_copies_both_ways(kubectl, tmp_path):
    content = os.urandom(8 * MIB)
    (tmp_path / "there").write_bytes(content)
    kubectl("cp", tmp_path / "there", f"web:/{kubectl.protocol}")
    kubectl("cp", f"web:{kubectl.protocol}", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == content


def test_attach_talks_to_the_main_process(kubectl):
    process = kubectl.start("attach", "-i", "echo", bufsize=0)
    process.stdin.write(f"{kubectl.protocol}\n".encode())
    read_until(process.stdout, f"got {kubectl.protocol}\n".encode())


def test_port_forward_serves_several_connections(kubectl):
    process = kubectl.start("port-forward", "--address=127.0.0.1", "web", ":8080")
    port = int(read_until(process.stdout, rb"127.0.0.1:(\d+) ->")[1])
    for _ in range(3):
        assert web.request(socket.create_connection(("127.0.0.1", port), timeout=30), "/").text == "hello\n"


def test_debug_adds_a_container_that_sees_its_target_and_has_a_log(kubectl):
    name, image = kubectl.protocol, "--image=localhost/busybox:1"
    options = ("-i", image, "--profile=general", "--target=main", f"--container={name}")
    process = kubectl.start("debug", "web", *options, "--", "sh", bufsize=0)
    process.stdin.write(b"ps\n")
    read_until(process.stdout, rb"httpd -f")
    assert b"httpd -f" in kubectl("logs", "web", "-c", name)[0]
    assert kubectl("exec", "web", "-c", name, "--", "echo", "in")[0] == b"in\n"


def test_logs_and_exec_reach_api_pods_and_mirror_pods(cluster, node):
    assert cluster.kubectl("logs", "web", "-c", "main").stdout == "started\n"
    assert cluster.kubectl("logs", "static-lab").stdout == "from a file\n"
    assert cluster.kubectl("exec", "static-lab", "--", "hostname").stdout == "static-lab\n"


def test_describe_shows_the_node_and_a_pods_events(cluster, node):
    wait_until(lambda: any(event["reason"] == "Started" for event in cluster.events("web")), "an event")
    assert re.search(r"Normal\s+Started\s.*kubelet", cluster.kubectl("describe", "pod", "web").stdout)
    described = cluster.kubectl("describe", "node", "lab").stdout
    assert re.search(r"Ready\s+True.*KubeletReady", described)
    assert re.search(r"default\s+web\s", described)


def test_paths_may_name_the_pods_uid(cluster, node):
    uid = cluster.get(f"{DEFAULT}/pods/web")["metadata"]["uid"]
    for place, status in ((f"default/web/{uid}", 101), ("default/web/another", 404)):
        for path in (f"/exec/{place}/main?command=true&output=1", f"/attach/{place}/main?output=1"):
            assert node.get(path, method="POST", headers=UPGRADE).status == status
        assert node.get(f"/portForward/{place}?port=8080", headers=WEBSOCKET).status == status
    assert node.get(f"/run/default/web/{uid}/main?cmd=echo+hi", method="POST").text == "hi\n"
    failed = node.get("/run/default/web/main?cmd=ls+/absent", method="POST")
    assert (failed.status, "exited with 1: ls: /absent" in failed.text) == (500, True)


def call(node, path, token=None, method="GET", headers=None, tls=None):
    bearer = {"Authorization": f"Bearer {token}"} if token else {}
    return node.get(path, 10250, tls, method=method, headers=bearer | (headers or {}))


def every_route(node):
    listed = node.get("/nodeagent/v1/routes").json()["routes"]
    assert {"/exec/{namespace}/{pod}/{container}", "/metrics"} < {route["path"] for route in listed}
    names = {"namespace": "default", "pod": "web", "container": "main", "check": "ping"}
    return [
        (route["method"], re.sub(r"\{(\w+)\}", lambda part: names.get(part[1], "x"), route["path"]))
        for route in listed
    ]


def test_every_route_refuses_anonymous_callers_bad_tokens_and_a_reader_of_metrics(cluster, node):
    token = cluster.token("metrics", may("get", "metrics"))
    wait_until(lambda: call(node, "/metrics", token).status == 200, "the reader to be let in", 60)
    for method, path in every_route(node):
        found = [call(node, path, each, method).status for each in (None, "not-a-token", token)]
        assert found == [401, 401, 200 if path.startswith("/metrics") else 403], f"{method} {path}"
    assert [entry["verb"] for entry in cluster.audit() if "tokenreviews" in entry["requestURI"]] == [
        "create"
    ] * 2
    for secret in (token, "not-a-token"):
        assert secret not in node.log + node.get("/nodeagent/v1/events").text


def test_a_shell_needs_create_even_by_get_and_the_owners_routes_stay_shut(cluster, node):
    reader = cluster.token("proxy-reader", may("get", "proxy"))
    writer = cluster.token("proxy-writer", may("*", "proxy"))
    for path in ("/pods", "/healthz", "/configz", "/containerLogs/default/web/main", "/nodeagent/v1/status"):
        assert call(node, path, reader).status == 200, path
    assert call(node, "/metrics", reader).status == 403
    for path in (TRUE, "/attach/default/web/main?output=1", "/portForward/default/web?port=8080"):
        denied = call(node, path, reader, headers=WEBSOCKET)
        assert (denied.status, "verb=create" in denied.text) == (403, True)
        assert call(node, path, writer, headers=WEBSOCKET).status == 101
    for path in ("/nodeagent/v1/gc", "/nodeagent/v1/retry?name=web", "/nodeagent/v1/pressure/overrides"):
        assert "owner" in call(node, path, writer, "POST").text


def test_a_known_caller_may_open_a_stream_from_any_origin(cluster, node):
    token, headers = cluster.token("browser", may("*", "proxy")), WEBSOCKET | {"Origin": "http://localhost"}
    for path in (TRUE, "/attach/default/web/main?output=1", "/portForward/default/web?port=8080"):
        assert call(node, path, token, headers=headers).status == 101, path


def client_certificate(cluster, folder, user, *groups):
    data = yaml.safe_load(cluster.kubeconfig_for(user, *groups))["users"][0]["user"]
    pair = (base64.b64decode(data[f"client-{part}-data"]) for part in ("certificate", "key"))
    (folder / user).write_bytes(b"".join(pair))
    tls = web.unverified_tls()
    tls.load_cert_chain(folder / user)
    return tls


def grant(cluster, kind, subject, rules):
    name = subject.replace(":", "-")
    cluster.create(f"{RBAC}/clusterroles", {"metadata": {"name": name}, "rules": rules})
    cluster.create(f"{RBAC}/clusterrolebindings", role_binding(name, kind, subject))


def test_a_certificate_has_the_rights_of_its_groups(cluster, node, tmp_path):
    grant(cluster, "Group", "listers", may("get", "pods"))
    member = client_certificate(cluster, tmp_path, "member", "others", "listers")
    stranger = client_certificate(cluster, tmp_path, "stranger", "others")
    assert [call(node, "/pods", tls=tls).status for tls in (member, stranger)] == [200, 403]
    assert call(node, "/configz", tls=member).status == 403


def test_drain_evicts_all_but_the_mirror_pod(cluster, node):
    cluster.kubectl("drain", "lab", "--force", "--timeout=90s")
    assert [each["metadata"]["name"] for each in cluster.get(f"{DEFAULT}/pods")["items"]] == ["static-lab"]
    assert cluster.get(f"{NODES}/lab")["spec"]["unschedulable"]
    assert list(node.pods()) == ["static-lab"]


def test_anonymous_callers_who_are_let_in_get_what_rbac_grants_them(cluster, node):
    grant(cluster, "User", "system:anonymous", may("get", "pods"))
    node.stop()
    node.start("--anonymous-auth=true")
    assert [call(node, path).status for path in ("/pods", "/metrics", TRUE)] == [200, 403, 403]
    assert call(node, "/pods", "not-a-token").status == 401


def test_without_the_api_server_only_remembered_verdicts_let_anyone_in(cluster, node, tmp_path):
    known, unknown = (cluster.token(name, may("get", "metrics", "stats")) for name in ("known", "unknown"))
    admin = client_certificate(cluster, tmp_path, "boss", "system:masters")
    assert call(node, "/metrics", known).status == 200
    cluster.stop_api_server()
    assert call(node, "/metrics", known).status == 200
    assert call(node, "/stats/summary", known).status == 500
    assert call(node, "/metrics", unknown).status == 401
    assert call(node, "/metrics", tls=admin).status == 500
    assert node.get("/pods").status == 200
    assert "Cannot check who is calling" in node.log
    assert unknown not in node.log
